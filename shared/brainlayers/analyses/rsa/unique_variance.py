"""What a layer explains beyond other models, and what two layers share: arrays in, arrays out.

RDMs are condensed, and missing pairs are NaN. docs/unique_variance.md has the method and its calibration.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.analyses.rsa.unique_nuisance import Nuisance, nuisance_basis, ranks_of
from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import pair_objects
from brainlayers.numerics.rdms.scoring import BATCH_VALUES
from brainlayers.numerics.stats.bootstrap import Scores

MIN_OBJECTS_UNIQUE = 20
# A remainder with less than this share of the variance is rounding error.
_NOTHING_LEFT = 1e-9


@dataclass(frozen=True)
class Shared:
    """The variance of a brain RDM's ranks that two layers explain, as shares of the whole."""

    shared: float
    low: float
    high: float
    only_first: float
    only_second: float
    p: float
    """One-sided, that `shared` is above zero; uncorrected."""


def semipartial_scores(
    layers: Array, nuisance: Sequence[Nuisance], brain: Array, counts: Array, n_objects: int
) -> Scores:
    """Each layer's correlation with each subject's ranks, once the nuisance models are regressed out of it.

    `layers` is layers × pairs, `brain` subjects × pairs, and `counts` samples × objects, of which the brain
    has `n_objects`. The square of a score is the R² that the layer adds to those models.
    """
    first, second = pair_objects(counts.shape[1])
    counts = np.vstack([np.ones_like(counts[0]), counts])
    scores = np.zeros((len(layers), len(brain), len(counts)))
    known = np.isfinite(np.vstack([model.rdms for model in nuisance])).all(axis=0)
    for subjects, measured in _by_known_pairs(brain):
        for entries, modelled in _by_known_pairs(layers):
            pairs = np.flatnonzero(known & measured & modelled)
            if len(pairs) < 3:
                continue
            basis = nuisance_basis(nuisance, pairs, brain[subjects][:, pairs])
            # With the brain's remainder in place of the brain, an error in the regression has no effect to
            # first order, so the samples need not repeat it.
            own, observed = (_remainder(rdms[:, pairs], basis) for rdms in (layers[entries], brain[subjects]))
            left = np.mean(own**2, axis=1, keepdims=True)
            own = (own / np.sqrt(np.where(left > _NOTHING_LEFT, left, np.inf))).astype(np.float32)
            n_batches = min(len(counts), 1 + len(counts) * len(pairs) // BATCH_VALUES)
            for batch in np.array_split(np.arange(len(counts)), n_batches):
                drawn = counts[batch].T.astype(np.float32)
                weights = drawn[first[pairs]] * drawn[second[pairs]]
                weights /= weights.sum(axis=0).clip(1)
                for subject, rdm in zip(subjects, observed.astype(np.float32), strict=True):
                    scores[entries[:, None], subject, batch] = (own * rdm) @ weights
            # The regression has used up some of the pairs' freedom, which makes the samples too alike.
            block, free = np.ix_(entries, subjects), max(len(pairs) - basis.shape[1], 1)
            data = scores[block][..., :1]
            scores[block] = data + (scores[block] - data) * np.sqrt(len(pairs) / free)
    return Scores.of(scores, n_objects, MIN_OBJECTS_UNIQUE)


def shared_variance(fits: Array, between: Array, n_objects: int) -> Shared:
    """Commonality analysis of two layers: R²(first) + R²(second) − R²(both).

    `fits` is their Spearman's r with the brain, 2 × subjects × (1 + samples of objects), and `between` that
    with each other on the same samples. The subjects' r are averaged before they are squared, so that noise
    adds no variance.
    """
    group, between = fits.mean(axis=1), between.clip(-1 + _NOTHING_LEFT, 1 - _NOTHING_LEFT)
    coefficients = (group - between * group[::-1]) / (1 - between**2)
    only = coefficients**2 * (1 - between**2)
    shared = group[0] ** 2 - only[0]
    slopes = 2 * (group - coefficients)[:, 0]
    values = shared + np.tensordot(slopes, fits - group[:, None], 1)
    low, high = Scores.of(values[None], n_objects, MIN_OBJECTS_UNIQUE).interval()[0]
    # The shared variance is a positive multiple of these three factors. Testing each, and not their product,
    # keeps its power where it is small, and gives no credit to two layers that both fit negatively.
    ratio = between / (1 + np.sqrt(1 - between**2))
    factors = np.array([*(fits - ratio * fits[::-1]), np.broadcast_to(between, fits[0].shape)])
    p = Scores.of(factors, n_objects, MIN_OBJECTS_UNIQUE).p_above_zero().max()
    return Shared(*map(float, (shared[0], low, high, *only[:, 0], p)))


def _remainder(rdms: Array, basis: Array) -> Array:
    ranks = ranks_of(rdms)
    return ranks - ranks @ basis @ basis.T


def _by_known_pairs(rdms: Array) -> Iterator[tuple[Array, Array]]:
    """The indices of RDMs that have the same pairs, and a mask of those pairs."""
    known = np.isfinite(rdms)
    groups: dict[bytes, list[int]] = {}
    for index, own in enumerate(known):
        groups.setdefault(own.tobytes(), []).append(index)
    return ((np.array(indices), known[indices[0]]) for indices in groups.values())
