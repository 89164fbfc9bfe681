"""Whether a match is more than chance, and how sure its peak's latency is. RDMs come as `unit_ranks`."""

from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.decoding.estimates import Sample
from brainlayers.fusion.matching import resampled_matches
from brainlayers.rsa.permutation import draw_orders, permuted_pairs
from brainlayers.rsa.rdms import count_objects
from brainlayers.stats.bootstrap import object_counts
from brainlayers.stats.clusters import MaxTest, cluster_masses, sign_flips, step_down
from brainlayers.stats.latency import after_event, peak_samples, sample_spacing
from brainlayers.stats.significance import ALPHA, MIN_SUBJECTS


@dataclass(frozen=True)
class Peaks:
    """Latencies, in the unit of the times."""

    of_mean: Array
    """targets × 3: the peak of the subjects' mean, and its interval's ends."""
    by_subject: Array
    """targets × subjects × (1 + samples of objects), the data first."""


def match_p(
    recorded: Array, targets: Array, n_rois: int, n_permutations: int, seed: int
) -> tuple[Array, Array]:
    """One-sided p of each target's match with subjects × times × pairs, and of each layer's with each ROI.

    They are targets × times and layers × ROIs, corrected together by the largest z in each relabelling of the
    objects. With enough subjects, a match must also pass the cluster test over them.
    """
    n_times = recorded.shape[1]
    partners = np.vstack([recorded.mean(axis=0), targets[:n_rois]])
    orders = draw_orders(np.zeros(count_objects(targets.shape[1])), n_permutations, seed)
    batches = [np.array([partners @ target[pairs] for target in targets]) for pairs in permuted_pairs(orders)]
    z = np.concatenate(batches, axis=2)
    # The mean over all relabellings is zero.
    z /= np.sqrt(np.mean(z**2, axis=2, keepdims=True)).clip(1e-6)
    p = step_down([MaxTest(own[:, 0], own.max(axis=0)) for own in [*z[:, :n_times], *z[n_rois:, n_times:]]])
    over_time = np.array(p[: len(targets)])
    if len(recorded) >= MIN_SUBJECTS:
        flips = sign_flips(len(recorded), n_permutations, seed)
        over_subjects = step_down([cluster_masses(recorded @ target, flips) for target in targets])
        over_time = np.maximum(over_time, over_subjects)
    return over_time, np.array(p[len(targets) :])


def shared_p(shared: Array, p_over_time: Array, p_between: Array) -> Array:
    """layers × ROIs × times, from `match_p`: variance is shared only if all three of the RDMs match.

    Relabelling the recordings alone would pass any ROI beside a layer that matches them.
    """
    rois, layers = np.split(p_over_time, [p_between.shape[1]])
    return np.where(shared > 0, np.maximum(np.maximum(rois, layers[:, None]), p_between[..., None]), 1)


def peak_latencies(
    recorded: Array, targets: Array, timed: Array, times: Array, n_bootstrap: int, seed: int
) -> Peaks:
    """When subjects × times × pairs best match each of `timed`: the targets, or their distinct parts.

    The intervals are over objects and, if there are enough, over subjects.
    """
    counts = object_counts(count_objects(targets.shape[1]), n_bootstrap, seed)
    counts, both = np.vstack([np.ones_like(counts[0]), counts]), np.vstack([targets, timed])
    mean, by_subject = np.zeros((len(both), len(counts), len(times)), np.float32), []
    for own in recorded:
        curves = resampled_matches(own, both, counts)
        mean += curves / len(recorded)
        by_subject.append(_peak_times(curves, times))
    if len(recorded) >= MIN_SUBJECTS:
        for curves, target in zip(mean, both, strict=True):
            subjects = Sample([recorded @ target], of_folds=False)
            curves[1:] += subjects.draws(n_bootstrap, [seed, 2]) - subjects.mean
    peaks = _peak_times(mean, times)
    low, high = np.quantile(peaks[:, 1:], [ALPHA / 2, 1 - ALPHA / 2], axis=1)
    margin, peak = sample_spacing(times) / 2, peaks[:, 0]
    of_mean = np.column_stack([peak, np.minimum(low, peak) - margin, np.maximum(high, peak) + margin])
    return Peaks(of_mean, np.stack(by_subject, axis=1))


def _peak_times(curves: Array, times: Array) -> Array:
    """Where the second half of the curves peak, among the times when the first reach half their own peaks.

    A distinct part is weak, and on its own would often peak in noise, long after any response.
    """
    whole, timed = np.split(curves, 2)
    highest = whole[..., after_event(times)].max(axis=-1, keepdims=True)
    return times[peak_samples(np.where(whole >= np.minimum(highest, highest / 2), timed, -np.inf), times)]
