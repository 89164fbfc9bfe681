"""Ridge regression from one RDM per channel to the brain's RDM, tested on held-out objects.

A division of the objects into folds divides their pairs into blocks, one for each two folds. Every training
set, outer or inner, is a union of blocks, so one pass over the pairs gives the normal equations of them all.
"""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.rsa.rdms import pair_objects

# As shares of the channels' total variance on the training pairs.
PENALTIES = 10.0 ** np.arange(1, -6, -1)
# Two folds of three objects: the fewest that give a correlation.
MIN_OBJECTS_RIDGE = 6
_OBJECTS_PER_FOLD = 4


class Split:
    """One division of the objects into folds, given as each object's fold."""

    def __init__(self, fold_of: Array) -> None:
        self.folds = range(fold_of.max() + 1)
        low, high = np.sort(fold_of[np.array(pair_objects(len(fold_of)))], axis=0)
        self.blocks = {
            (a, b): np.flatnonzero((low == a) & (high == b))
            for a, b in combinations_with_replacement(self.folds, 2)
        }

    def test_pairs(self, fold: int) -> Array:
        return self.blocks[fold, fold]


def draw_splits(n_objects: int, n_folds: int, n_repeats: int, seed: int) -> list[Split]:
    """Random divisions, into fewer than `n_folds` where that leaves a fold too few objects."""
    rng = np.random.default_rng([seed, 2])
    n_folds = max(2, min(n_folds, n_objects // _OBJECTS_PER_FOLD))
    return [Split(rng.permutation(n_objects) % n_folds) for _ in range(n_repeats)]


def held_out_pairs(splits: Sequence[Split]) -> list[Array]:
    """The test pairs of every fold of every split."""
    return [split.test_pairs(fold) for split in splits for fold in split.folds]


class ChannelRidge:
    """Minimises |y − Xw − b|² + λ|w|², where X is `channels`, pairs × channels, with z-scored columns."""

    def __init__(self, channels: Array, splits: Sequence[Split]) -> None:
        self._x = _with_ones(_predictors(channels))
        self._splits = splits
        grams = (_Products(split, self._x, self._x) for split in splits)
        self._outer = [[_Solver(gram.without(fold)) for fold in gram.split.folds] for gram in grams]

    def predict(self, targets: Array) -> list[Array]:
        """For each fold of `held_out_pairs`, targets × test pairs, from a fit to targets × training pairs."""
        y = _with_ones(targets.T)
        predictions = []
        for split, solvers in zip(self._splits, self._outer, strict=True):
            products = _Products(split, self._x, y)
            for fold, penalty in enumerate(self._choose_penalties(products, targets)):
                paths = solvers[fold].predict(self._x[split.test_pairs(fold), :-1], products.without(fold))
                predictions.append(paths[penalty, :, np.arange(len(targets))].astype(np.float32))
        return predictions

    def held_out_covariance(self, targets: Array) -> Array:
        """For each of pairs × targets, the covariance of held-out predictions with it, summed over folds.

        The weights are refitted to each target, and averaged over all penalties. Nothing is chosen on the
        data, and so a permuted target costs one matrix product.
        """
        x, y = self._x.astype(np.float32), _with_ones(targets.astype(np.float32))
        total = np.zeros(targets.shape[1])
        for split, solvers in zip(self._splits, self._outer, strict=True):
            products = _Products(split, x, y)
            for fold, solver in enumerate(solvers):
                total += np.sum(solver.mean_weights(products.without(fold)) * products.within(fold), axis=0)
        return total

    def _choose_penalties(self, products: "_Products", targets: Array) -> Array:
        """folds × targets: the penalty that does best when each other fold is held out in turn as well."""
        split = products.split
        if len(split.folds) == 2:
            return np.full((2, len(targets)), len(PENALTIES) // 2)
        gram = _Products(split, self._x, self._x)
        fit = np.zeros((len(split.folds), len(PENALTIES), len(targets)))
        for both in combinations(split.folds, 2):
            solver, training = _Solver(gram.without(*both)), products.without(*both)
            for outer, inner in (both, both[::-1]):
                pairs = split.test_pairs(inner)
                fit[outer] += _pearson(solver.predict(self._x[pairs, :-1], training), targets[:, pairs].T)
        return fit.argmax(axis=1)


class _Products:
    """XᵀY of each block, for X and Y whose last column is ones. Sums of blocks come out centred."""

    def __init__(self, split: Split, x: Array, y: Array) -> None:
        self.split = split
        self._blocks = {folds: x[pairs].T @ y[pairs] for folds, pairs in split.blocks.items()}

    def without(self, *folds: int) -> Array:
        kept = [xy for (a, b), xy in self._blocks.items() if a not in folds and b not in folds]
        return _centred(sum(kept[1:], kept[0]))

    def within(self, fold: int) -> Array:
        return _centred(self._blocks[fold, fold])


class _Solver:
    """The factorisation of one training set's XᵀX, which serves every penalty and target."""

    def __init__(self, gram: Array) -> None:
        values, self._vectors = np.linalg.eigh(gram)
        self._values = np.maximum(values, 1e-9)
        self._gains = 1 / (self._values + PENALTIES[:, None] * self._values.sum())
        self._mean_inverse: Array | None = None

    def predict(self, x: Array, products: Array) -> Array:
        """penalties × pairs × targets, up to a constant."""
        return (x @ self._vectors) @ (self._gains[:, :, None] * (self._vectors.T @ products))

    def mean_weights(self, products: Array) -> Array:
        """channels × targets: the mean over penalties, each scaled to fit noise with the same spread."""
        if self._mean_inverse is None:
            gains = self._gains / np.linalg.norm(self._gains * self._values, axis=1, keepdims=True)
            self._mean_inverse = (self._vectors * gains.mean(axis=0) @ self._vectors.T).astype(np.float32)
        return self._mean_inverse @ products


def _predictors(channels: Array) -> Array:
    x = channels[:, np.ptp(channels, axis=0) > 0].astype(float)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    # Ridge is blind to a rotation of its predictors, and one rotation leaves no more of them than pairs.
    return np.asarray(np.linalg.qr(x.T, mode="r")).T if x.shape[1] > len(x) else x


def _with_ones(columns: Array) -> Array:
    return np.hstack([columns, np.ones((len(columns), 1), columns.dtype)])


def _centred(xy: Array) -> Array:
    return xy[:-1, :-1] - xy[:-1, -1:] * (xy[-1:, :-1] / xy[-1, -1])


def _pearson(paths: Array, observed: Array) -> Array:
    """penalties × targets, for penalties × pairs × targets against pairs × targets."""
    paths, observed = paths - paths.mean(axis=1, keepdims=True), observed - observed.mean(axis=0)
    spread = np.sqrt(np.sum(paths**2, axis=1) * np.sum(observed**2, axis=0))
    return np.sum(paths * observed, axis=1) / np.maximum(spread, 1e-30)
