"""Rank correlations between predicted and observed RDMs, on the data and on bootstrap samples of objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import kendalltau, rankdata

from brainlayers.core.arrays import Array
from brainlayers.rsa.rdms import pair_objects
from brainlayers.stats.bootstrap import Scores

MIN_OBJECTS_FIXED = 8
MIN_OBJECTS_FITTED = 20
# Each object also trains the fits that other objects test. Where the fit is all noise, those two roles
# add equal shares of variance, and resampling finished predictions shows only one of them.
_FITTED_INFLATION = 2.0
BATCH_VALUES = 2**22


@dataclass(frozen=True)
class Fold:
    """One test set. An unweighted model has a single one, of all pairs."""

    pairs: Array
    """Indices into a condensed RDM."""
    predicted: Array
    """subjects × pairs, or 1 × pairs."""
    observed: Array
    """subjects × pairs."""


def whole(predicted: Array, observed: Array) -> list[Fold]:
    return [Fold(np.arange(observed.shape[-1]), np.atleast_2d(predicted), observed)]


def standardised(values: Array) -> Array:
    """z-scores along the last axis, ignoring NaN. A constant row is all NaN."""
    count = np.isfinite(values).sum(axis=-1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        centred = values - np.nansum(values, axis=-1, keepdims=True) / count
        return centred / np.sqrt(np.nansum(centred**2, axis=-1, keepdims=True) / count)


def standard_ranks(values: Array) -> Array:
    missing = np.isnan(values)
    return standardised(np.where(missing, np.nan, rankdata(np.where(missing, np.inf, values), axis=-1)))


def mean_of(rdms: Array) -> Array:
    """The mean over subjects × pairs of those that have each pair."""
    with np.errstate(invalid="ignore"):
        return np.nansum(rdms, axis=0) / np.isfinite(rdms).sum(axis=0)


def mean_of_others(rdms: Array) -> Array:
    """For each of subjects × pairs, the mean of the other subjects. A lone subject stands for itself."""
    if len(rdms) == 1:
        return rdms
    return np.stack([mean_of(np.delete(rdms, subject, axis=0)) for subject in range(len(rdms))])


def spearman(folds: Sequence[Fold]) -> Array:
    """Per subject, the mean over folds of Spearman's r on the cells that both RDMs have.

    A fold in which either RDM is constant is left out, and a subject with no other fold scores zero.
    """
    n_pairs = max(fold.pairs.max() for fold in folds) + 1
    return _correlation(_moments(folds, n_pairs).sum(axis=-1))


def bootstrap_scores(models: Sequence[Sequence[Fold]], counts: Array) -> Scores:
    """`spearman` of each model's folds, also on the samples × objects of `counts`.

    A sample weighs each pair by the product of its objects' counts, so no object is paired with itself.
    It keeps the ranks of the full data, which makes all samples one matrix product.
    """
    n_objects = counts.shape[1]
    first, second = pair_objects(n_objects)
    drawn = counts.T.astype(float)
    batches = np.array_split(drawn, min(len(counts), 1 + len(counts) * len(first) // BATCH_VALUES), axis=1)
    scores, resampled = [], []
    for folds in models:
        moments = _moments(folds, len(first))
        rows = moments.reshape(-1, len(first))
        sums = np.hstack([rows @ (batch[first] * batch[second]) for batch in batches])
        scores.append(_correlation(moments.sum(axis=-1)))
        resampled.append(_correlation(sums.reshape(*moments.shape[:2], -1)))
    return Scores(np.array(scores), np.array(resampled), n_objects, MIN_OBJECTS_FIXED)


def bootstrap_fitted_scores(models: Sequence[Sequence[Fold]], counts: Array) -> Scores:
    """`bootstrap_scores` for predictions that were fitted to other parts of the same data."""
    fixed = bootstrap_scores(models, counts)
    return Scores(fixed.by_subject, fixed.resampled, fixed.n_objects, MIN_OBJECTS_FITTED, _FITTED_INFLATION)


def kendall_tau(folds: Sequence[Fold]) -> float:
    """The mean over folds and subjects of Kendall's tau-a, which gives no credit for predicting a tie."""
    taus = [
        _tau_a(predicted, observed)
        for fold in folds
        for predicted, observed in zip(*np.broadcast_arrays(fold.predicted, fold.observed), strict=True)
    ]
    return float(np.mean(taus))


def _tau_a(predicted: Array, observed: Array) -> float:
    both = np.isfinite(predicted + observed)
    n = float(both.sum())
    untied = [
        n**2 - np.sum(np.unique_counts(values[both]).counts.astype(float) ** 2)
        for values in (predicted, observed)
    ]
    if min(untied) == 0:
        return 0.0
    return kendalltau(predicted[both], observed[both]).statistic * np.sqrt(np.prod(untied)) / (n * (n - 1))


def _moments(folds: Sequence[Fold], n_pairs: int) -> Array:
    """6 × subjects × pairs: each pair's part in the means of 1, x, y, x², y² and xy, for ranks x and y."""
    moments = np.zeros((6, len(folds[0].observed), n_pairs))
    for fold in folds:
        missing = np.isnan(fold.predicted + fold.observed)
        ranks = standard_ranks(
            np.stack([np.where(missing, np.nan, v) for v in (fold.predicted, fold.observed)])
        )
        used = np.isfinite(ranks).all(axis=0)
        x, y = np.where(used, ranks, 0)
        parts = np.stack([used, x, y, x * x, y * y, x * y])
        moments[:, :, fold.pairs] += parts / np.maximum(used.sum(axis=1, keepdims=True), 1)
    return moments


def _correlation(sums: Array) -> Array:
    n, x, y, xx, yy, xy = sums
    spread = (n * xx - x * x) * (n * yy - y * y)
    defined = spread > 1e-10 * n**4
    return np.where(defined, n * xy - x * y, 0) / np.sqrt(np.where(defined, spread, 1))
