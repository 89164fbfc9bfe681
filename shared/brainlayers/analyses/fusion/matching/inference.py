"""Whether a match is more than chance: cluster tests by relabelling objects and flipping subjects."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.permutation import permuted_pairs
from brainlayers.numerics.stats.clusters import cluster_masses, sign_flips
from brainlayers.numerics.stats.latency import after_event
from brainlayers.numerics.stats.ranks import unit_ranks
from brainlayers.numerics.stats.significance import MIN_SUBJECTS, MaxTest, joint_p
from brainlayers.numerics.weighting.ridge import ChannelRidge
from brainlayers.numerics.weighting.weighted import permuted_fits

# A time joins a cluster above this z, which is a one-sided p of 0.01.
_THRESHOLD = 2.33


def relabelled_matches(group: Array, rdms: Array, orders: Array) -> Array:
    """RDMs × times × orders: the z of each match with `group`, times × pairs of the subjects' mean ranks.

    The first of `orders` of the objects is the true one.
    """
    ranks = unit_ranks(rdms)
    batches = [np.array([group @ own[pairs] for own in ranks]) for pairs in permuted_pairs(orders)]
    return _standard(np.concatenate(batches, axis=2))


def relabelled_fits(group: Array, ridge: ChannelRidge, orders: Array) -> Array:
    """times × orders: `relabelled_matches` for one layer, whose weights are fitted again in each order."""
    covariances = permuted_fits(ridge, list(group[:, None]), orders)
    # These are products of two sums. Their roots have tails like a correlation's.
    return _standard(np.sign(covariances) * np.sqrt(np.abs(covariances)))


def cluster_p(z: Sequence[Array], scores: Sequence[Array], times: Array, seed: int) -> Array:
    """targets × times: the one-sided p of each time's cluster, corrected for all times and targets.

    For each target, `z` is times × orders and `scores` is subjects × times. With enough subjects, a time must
    pass the cluster test over them too. A time outside all clusters gets 1.
    """
    # An empty sample at the stimulus keeps a response's cluster from reaching back into the baseline.
    gap = int(np.sum(~after_event(times)))
    p = joint_p([_relabelled_masses(np.insert(own, gap, 0, axis=0)) for own in z])
    if len(scores[0]) >= MIN_SUBJECTS:
        flips = sign_flips(len(scores[0]), z[0].shape[1], seed)
        over_subjects = joint_p([cluster_masses(np.insert(own, gap, 0, axis=1), flips) for own in scores])
        p = list(np.maximum(p, over_subjects))
    return np.delete(p, gap, axis=1)


def between_p(rois: Array, layers: Array, orders: Array) -> Array:
    """layers × ROIs: the one-sided p that their RDMs match, corrected for all of them."""
    z = relabelled_matches(unit_ranks(rois), layers, orders)
    return np.array(joint_p([MaxTest(own[:, 0], own.max(axis=0)) for own in z]))


def _standard(statistics: Array) -> Array:
    centred = statistics - statistics.mean(axis=-1, keepdims=True)
    return centred / centred.std(axis=-1, keepdims=True).clip(1e-6)


def _relabelled_masses(z: Array) -> MaxTest:
    """A cluster's mass is the sum of its squared excesses over the threshold.

    A lasting geometry matches by chance for as long as it lasts. Squaring keeps such long, faint clusters
    from drowning a brief, strong response.
    """
    excess = (z.astype(float) - _THRESHOLD).clip(0) ** 2
    running, largest = np.zeros((2, z.shape[1]))
    for now in excess:
        running = (running + now) * (now > 0)
        largest = np.maximum(largest, running)
    clusters = ndimage.label(excess[:, 0] > 0)[0]
    return MaxTest(np.bincount(clusters, excess[:, 0])[clusters], largest)
