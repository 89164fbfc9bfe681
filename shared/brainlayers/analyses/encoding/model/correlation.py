"""Each voxel's correlation over stimuli, and how much each object sways their mean."""

from collections.abc import Sequence

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.bootstrap import Scores, correlation_of_sums

MIN_OBJECTS_TESTED = 20
_FLAT = 1e-9


def column_correlations(first: Array, second: Array, object_of: Array) -> tuple[Array, Array, Array]:
    """Pearson's r of each column of two stimuli × voxels, the objects that occur, and their influences on it.

    The influences, objects × columns, add up to zero, and their squares to the jackknife's variance. Cells
    that either side lacks are left out, and a constant column has r = 0.
    """
    order = np.argsort(object_of, kind="stable")
    objects, starts = np.unique(object_of[order], return_index=True)
    known = np.isfinite(first + second)[order]
    x, y = _standard(first[order], known), _standard(second[order], known)
    parts = np.array([np.add.reduceat(p, starts, dtype=float) for p in (known, x, y, x * x, y * y, x * y)])
    total = parts.sum(axis=1, keepdims=True)
    without = correlation_of_sums(total - parts)
    influences = (without.mean(axis=0) - without) * np.sqrt(1 - 1 / len(objects))
    return correlation_of_sums(total)[0], objects, influences


def resampled(
    scores: Array, influences: Array, counts: Array, n_objects: Sequence[int], inflation: float
) -> Scores:
    """Bootstrap samples of scores × subjects, to first order, from scores × subjects × objects.

    `counts` is samples × objects, and `n_objects` says how many of them each subject has.
    `inflation` is a factor on the objects' part of the variance.
    """
    samples = scores[..., None] + np.sqrt(inflation) * influences @ counts.T
    return Scores(scores, samples, min(n_objects), MIN_OBJECTS_TESTED)


def p_above_zero(scores: Scores) -> Array:
    """One-sided, for new objects shown to the same subjects."""
    return scores.of_these_subjects().p_above_zero()


def _standard(values: Array, known: Array) -> Array:
    values = np.where(known, values, 0).astype(float)
    count = np.maximum(known.sum(axis=0), 1)
    centred = (values - values.sum(axis=0) / count) * known
    spread = np.sqrt((centred**2).sum(axis=0) / count)
    # Rounding error must not pass for variation.
    return centred / np.where(spread > _FLAT * np.abs(values).max(axis=0), spread, np.inf)
