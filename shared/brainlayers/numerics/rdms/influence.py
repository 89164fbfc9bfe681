"""How far each object moves a held-out score, from which come the weighted fit's intervals.

An object moves the score twice: in the folds that test on it, and in those that train on it. Where the fit
learns little, the score is a sum of products of a test and a training object, so that each product is in
both influences. The variance is then Var(test) + Cov(test, training), and not that of their sum. Half the
training influence gives this, plus a quarter of Var(training), which errs on the safe side.

Influences are linear, so they hold for differences and means of scores too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import pair_members, pair_objects


@dataclass(frozen=True)
class RankedFold:
    objects: Array
    """The indices of the test objects, ascending."""
    ranks: Array
    """2 × subjects × their pairs: predicted and observed, z-scored, and 0 where not `used`."""
    used: Array
    """subjects × their pairs."""
    training: Array | None
    """subjects × all objects, from `training_influence`; None where the fit does not give it."""


def resample(folds: Sequence[RankedFold], counts: Array) -> tuple[Array, Array]:
    """Each subject's mean correlation over `folds`, and that as subjects × samples, for samples × objects."""
    n_objects, n_subjects = counts.shape[1], len(folds[0].used)
    n_folds = np.sum([fold.used.any(axis=1) for fold in folds], axis=0).clip(1)[:, None]
    shares = [1 / (fold.used.sum(axis=1, keepdims=True).clip(1) * n_folds) for fold in folds]
    scores = np.sum([np.vecdot(*f.ranks)[:, None] * s for f, s in zip(folds, shares, strict=True)], axis=0)
    influence, turns = np.zeros((n_subjects, n_objects)), np.zeros(n_objects, int)
    # For each time that an object is tested, its row's predicted and observed level.
    levels = np.zeros((2, n_subjects, np.bincount(np.hstack([f.objects for f in folds])).max(), n_objects))
    for fold, share in zip(folds, shares, strict=True):
        tested, rows = _test_influence(fold, scores)
        if fold.training is None:
            # At worst an object matters as much in training as in testing, which doubles the variance.
            influence[:, fold.objects] += np.sqrt(2) * tested * share
        else:
            influence[:, fold.objects] += tested * share
            influence += fold.training / (2 * n_folds)
        levels[:, :, turns[fold.objects], fold.objects] = rows * np.sqrt(share)
        turns[fold.objects] += 1
    # A fit that has learnt little predicts an object's row high in one repeat and low in the next. Those
    # influences cancel in the mean though the score varies no less, so each sample takes one repeat's.
    predicted, observed = levels.sum(axis=2) / turns.clip(1)
    resampled, n_turns = np.empty((n_subjects, len(counts))), levels.shape[2]
    for turn in range(n_turns):
        own = levels[0][:, turn % turns.clip(1), np.arange(n_objects)]
        moved = influence + turns * (own - predicted) * observed
        resampled[:, turn::n_turns] = scores + moved @ (counts[turn::n_turns] - 1.0).T
    return scores[:, 0], resampled


def _test_influence(fold: RankedFold, scores: Array) -> tuple[Array, Array]:
    """What leaving out each test object takes from the fold's sum of products, as subjects × objects.

    Also the level of each object's row, 2 × subjects × objects, scaled so that their product is its part.
    A sum over the object's own pairs would miss that its row also sets the fold's mean, by nearly half the
    variance in a fold of 10. So the RDMs are split into their rows' levels and the rest.
    """
    members, (first, second) = pair_members(len(fold.objects)), pair_objects(len(fold.objects))
    sums = (members @ np.vstack([fold.used, *fold.ranks]).T).T.reshape(3, len(scores), -1)
    partners = sums[0]
    levels = sums[1:] / (partners - 1).clip(1)
    rest = fold.used * (fold.ranks - levels[..., first] - levels[..., second])
    # The factors on the two parts are the jackknife's.
    rows = levels * np.sqrt((partners**2 - 1).clip(0) / partners.clip(1))
    in_pairs = (members @ _beyond(scores, *rest).T).T * (partners - 1) / (partners - 2).clip(1)
    return _beyond(scores, *rows) + in_pairs, rows


def _beyond(scores: Array, x: Array, y: Array) -> Array:
    """The products of z-scores, less what they add to a correlation's denominator."""
    return x * y - scores * (x * x + y * y) / 2


def correlation_gradient(predicted: Array, observed: Array) -> Array:
    """targets × pairs: the slope of each target's Pearson's r in each prediction. NaN cells do not count."""
    known = np.isfinite(observed)
    both = np.where(known, [predicted, observed], 0).astype(float)
    both -= known * both.sum(axis=2, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    lengths = np.linalg.norm(both, axis=2, keepdims=True)
    lengths[lengths < 1e-9] = np.inf
    x, y = both / lengths
    return (y - np.sum(x * y, axis=1, keepdims=True) * x) / lengths[0]


def training_influence(residuals: Array, leverage: Array, training: Array) -> Array:
    """targets × objects: how far a second copy of each object in `training` would move a fold's score.

    A second copy of a pair moves a ridge's weights by (XᵀX + λ)⁻¹ x times its residual, and the score by its
    gradient times that. `residuals` and that `leverage` are targets × all pairs, each up to a constant.
    """
    first, second = pair_objects(len(training))
    used = (training[first] & training[second]).astype(np.float32)
    shares = used / used.sum()
    by_pair = (residuals - (residuals @ shares)[:, None]) * (leverage - (leverage @ shares)[:, None]) * used
    by_object = (pair_members(len(training)) @ by_pair.T).T
    # The penalty grows with the data, so a copy of every object would change nothing.
    return (training * (by_object - by_object.sum(axis=1, keepdims=True) / training.sum())).astype(np.float32)
