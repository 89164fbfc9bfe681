"""Rank correlations between predicted and observed RDMs, on the data and on bootstrap samples of objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import kendalltau

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import measured, pair_objects, typical_count
from brainlayers.numerics.rdms.influence import RankedFold, resample
from brainlayers.numerics.stats.bootstrap import Scores, correlation_of_sums
from brainlayers.numerics.stats.ranks import standard_ranks

MIN_OBJECTS_FIXED = 8
MIN_OBJECTS_FITTED = 20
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
    influence: Array | None = None
    """subjects × objects: how far a second copy of each training object would move this fold's score."""
    inner: tuple[Array, Array] | None = None
    """Training pairs, and subjects × their predictions when held out in turn, for combining layers."""


def whole(predicted: Array, observed: Array) -> list[Fold]:
    return [Fold(np.arange(observed.shape[-1]), np.atleast_2d(predicted), observed)]


def mean_of(rdms: Array) -> Array:
    """The mean over subjects × pairs of those that have each pair."""
    with np.errstate(invalid="ignore"):
        return np.nansum(rdms, axis=0) / np.isfinite(rdms).sum(axis=0)


def mean_of_others(rdms: Array) -> Array:
    """For each of subjects × pairs, the mean of the other subjects. A lone subject stands for itself."""
    if len(rdms) == 1:
        return rdms
    known = np.isfinite(rdms)
    values, others = np.where(known, rdms, 0), known.sum(axis=0) - known
    # Rounding keeps the subtraction from leaving a trace of the subject in the others' ties.
    return np.round((values.sum(axis=0) - values) / np.where(others > 0, others, np.nan), 10)


def spearman(folds: Sequence[Fold]) -> Array:
    """Per subject, the mean over folds of Spearman's r on the cells that both RDMs have.

    A fold in which either RDM is constant is left out, and a subject with no other fold scores zero.
    """
    n_pairs = max(fold.pairs.max() for fold in folds) + 1
    return correlation_of_sums(_moments(folds, n_pairs).sum(axis=0))


def bootstrap_scores(models: Sequence[Sequence[Fold]], counts: Array) -> Scores:
    """`spearman` of each model's folds, also on the samples × objects of `counts`.

    A sample weighs each pair by the product of its objects' counts, so no object is paired with itself.
    It keeps the ranks of the full data, which makes all samples one matrix product.
    """
    n_objects = counts.shape[1]
    first, second = pair_objects(n_objects)
    drawn = np.ascontiguousarray(counts.T, np.int16)
    batches = np.array_split(drawn, min(len(counts), 1 + len(counts) * len(first) // BATCH_VALUES), axis=1)
    # The pairs' weights cost more than one model's product with them, so as many models as fit share them.
    step = max(1, BATCH_VALUES // (6 * len(first) * len(models[0][0].observed)))
    scores: list[Array] = []
    resampled: list[Array] = []
    for start in range(0, len(models), step):
        moments = np.stack([_moments(folds, len(first)) for folds in models[start : start + step]], axis=2)
        rows = moments.reshape(len(first), -1).T
        sums = np.hstack([rows @ (batch[first] * batch[second]).astype(float) for batch in batches])
        scores.extend(correlation_of_sums(moments.sum(axis=0)))
        resampled.extend(correlation_of_sums(sums.reshape(*moments.shape[1:], -1)))
    return Scores(np.array(scores), np.array(resampled), _count_scored(models, n_objects), MIN_OBJECTS_FIXED)


def bootstrap_fitted_scores(models: Sequence[Sequence[Fold]], counts: Array) -> Scores:
    """`bootstrap_scores` for predictions that were fitted to other parts of the same data.

    Each fold holds all the pairs of its objects. A sample moves a score by the influence of the objects that
    it draws, in testing and in training, so nothing is refitted.
    """
    first, second = pair_objects(counts.shape[1])

    def ranked(fold: Fold) -> RankedFold:
        objects = np.union1d(first[fold.pairs], second[fold.pairs])
        return RankedFold(objects, *_shared_ranks(fold), fold.influence)

    scores, resampled = zip(*(resample([*map(ranked, folds)], counts) for folds in models), strict=True)
    n_objects = _count_scored(models, counts.shape[1])
    return Scores(np.array(scores), np.array(resampled), n_objects, MIN_OBJECTS_FITTED)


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


def _count_scored(models: Sequence[Sequence[Fold]], n_objects: int) -> int:
    """How many objects the scores rest on, which is fewer than the study's where an ROI lacks some."""
    most = 0
    for folds in models:
        cells = np.full((len(folds[0].observed), n_objects * (n_objects - 1) // 2), np.nan, np.float32)
        for fold in folds:
            cells[:, fold.pairs] = fold.predicted + fold.observed
        most = max(most, typical_count(measured(cells)))
        if most == n_objects:
            break
    return most


def _shared_ranks(fold: Fold) -> tuple[Array, Array]:
    """Both RDMs' standard ranks, 2 × subjects × pairs, on the cells that both have; and which those are."""
    both = np.array(np.broadcast_arrays(fold.predicted, fold.observed), float)
    both[:, np.isnan(both).any(axis=0)] = np.nan
    ranks = standard_ranks(both)
    used = np.isfinite(ranks[0] + ranks[1])
    return np.where(used, ranks, 0), used


def _moments(folds: Sequence[Fold], n_pairs: int) -> Array:
    """pairs × 6 × subjects: each pair's part in the means of 1, x, y, x², y² and xy, for ranks x and y."""
    moments = np.zeros((n_pairs, 6, len(folds[0].observed)))
    for fold in folds:
        (x, y), used = _shared_ranks(fold)
        parts = np.array([used, x, y, x * x, y * y, x * y]) / np.maximum(used.sum(axis=1, keepdims=True), 1)
        moments[fold.pairs] += parts.transpose(2, 0, 1)
    return moments
