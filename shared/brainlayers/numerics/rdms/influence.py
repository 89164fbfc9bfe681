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
from scipy.sparse import csr_array

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.samples import Samples


@dataclass(frozen=True)
class RankedFold:
    objects: Array
    """The indices of the test objects, ascending."""
    cells: Array
    """2 × their pairs: the places in `objects` of each pair's first and second."""
    members: csr_array
    """`objects` × their pairs: 1 where the object is in the pair."""
    ranks: Array
    """2 × subjects × their pairs: predicted and observed, z-scored, and 0 where not `used`."""
    used: Array
    """subjects × their pairs."""
    training: Array | None
    """subjects × all objects, as in `Fold.influence`; None where the fit does not give it."""


def resample(folds: Sequence[RankedFold], samples: Samples) -> tuple[Array, Array]:
    """Each subject's mean correlation over `folds`, and that as subjects × samples."""
    n_objects, n_subjects = samples.pairs.n_objects, len(folds[0].used)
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
    resampled, n_turns = np.empty((n_subjects, len(samples))), levels.shape[2]
    for turn in range(n_turns):
        own = levels[0][:, turn % turns.clip(1), np.arange(n_objects)]
        moved = influence + turns * (own - predicted) * observed
        changes = np.ascontiguousarray(samples.changes[:, turn::n_turns])
        resampled[:, turn::n_turns] = scores + moved.astype(np.float32) @ changes
    return scores[:, 0], resampled


def _test_influence(fold: RankedFold, scores: Array) -> tuple[Array, Array]:
    """What leaving out each test object takes from the fold's sum of products, as subjects × objects.

    Also the level of each object's row, 2 × subjects × objects, scaled so that their product is its part.
    A sum over the object's own pairs would miss that its row also sets the fold's mean, by nearly half the
    variance in a fold of 10. So the RDMs are split into their rows' levels and the rest.
    """
    (first, second), members, complete = fold.cells, fold.members, fold.used.all()
    # With pairs as rows, sums over an object's pairs and gathering its level both move whole rows.
    ranks, used = fold.ranks.astype(np.float32).mT.copy(), fold.used[: 1 if complete else None].T
    partners = members @ used.astype(np.float32)
    levels = np.array([members @ own for own in ranks]) / (partners - 1).clip(1)
    ranks -= levels.take(first, axis=1)
    ranks -= levels.take(second, axis=1)
    if not complete:
        ranks *= used
    # The factors on the two parts are the jackknife's.
    rows = levels * np.sqrt((partners**2 - 1).clip(0) / partners.clip(1))
    r = scores.T.astype(np.float32)
    in_pairs = members @ _beyond(r, *ranks) * (partners - 1) / (partners - 2).clip(1)
    return (_beyond(r, *rows) + in_pairs).T, rows.mT


def _beyond(scores: Array, x: Array, y: Array) -> Array:
    """The products of z-scores, less what they add to a correlation's denominator."""
    return x * y - scores / 2 * (x * x + y * y)


def correlation_gradient(predicted: Array, observed: Array) -> Array:
    """targets × pairs: the slope of each target's Pearson's r in each prediction. NaN cells do not count."""
    known, both = np.isfinite(observed), np.array([predicted, observed], np.float32)
    if known.all():
        both -= both.mean(axis=2, keepdims=True, dtype=float).astype(np.float32)
    else:
        both[:, ~known] = 0
        means = both.sum(axis=2, keepdims=True, dtype=float) / known.sum(axis=1, keepdims=True).clip(1)
        both -= known * means
    lengths = np.sqrt(np.vecdot(both, both))[..., None]
    lengths[lengths < 1e-9] = np.inf
    x, y = both / lengths
    return (y - np.vecdot(x, y)[:, None] * x) / lengths[0]
