"""Ridge regression from one RDM per channel to the brain's RDM, tested on held-out objects.

A division of the objects into folds divides their pairs into blocks, one for each two folds. Every training
set, outer or inner, is a union of blocks, so one pass over the pairs gives the normal equations of them all.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, combinations_with_replacement

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.rsa.rdms import pair_objects
from brainlayers.rsa.refit import HeldOut, Refit, cheaper_refit
from brainlayers.rsa.ridge_solver import MIN_PREDICTORS, PENALTIES, Solver

# Two folds of three objects: the fewest that give a correlation.
MIN_OBJECTS_RIDGE = 6
_OBJECTS_PER_FOLD = 4


class Split:
    """One division of the objects into folds, given as each object's fold."""

    def __init__(self, fold_of: Array) -> None:
        self.fold_of = fold_of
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
        self._outer: dict[Split, list[Solver]] = {}

    def predict(self, targets: Array) -> list[Array]:
        """For each fold of `held_out_pairs`, targets × test pairs, from a fit to targets × training pairs."""
        y = _with_ones(targets.T)
        predictions = []
        for split in self._splits:
            gram, products = _Products(split, self._x), _Products(split, self._x, y)
            penalties = self._choose_penalties(gram, products, targets)
            for fold, solver in enumerate(self._solvers(split, gram)):
                weights = solver.weights(products.without(fold))[penalties[fold], :, np.arange(len(targets))]
                predictions.append((weights @ self._x[split.test_pairs(fold), :-1].T).astype(np.float32))
        return predictions

    @cached_property
    def refit(self) -> Refit:
        """This ridge with its weights averaged over all penalties, for permuted targets."""
        folds = []
        for split in self._splits:
            for fold, solver in enumerate(self._solvers(split)):
                test = self._x[split.test_pairs(fold), :-1]
                hat = solver.mean_weights((test - test.mean(axis=0)).T).T
                folds.append(HeldOut(split.fold_of == fold, split.test_pairs(fold), hat))
        return cheaper_refit(self._x, folds)

    def _solvers(self, split: Split, gram: "_Products | None" = None) -> list[Solver]:
        if split not in self._outer:
            gram = gram or _Products(split, self._x)
            self._outer[split] = [Solver(gram.without(fold)) for fold in split.folds]
        return self._outer[split]

    def _choose_penalties(self, gram: "_Products", products: "_Products", targets: Array) -> Array:
        """folds × targets: the penalty that does best when each other fold is held out in turn as well."""
        split = products.split
        if len(split.folds) == 2:
            return np.full((2, len(targets)), len(PENALTIES) // 2)
        fit = np.zeros((len(split.folds), len(PENALTIES), len(targets)))
        for both in combinations(split.folds, 2):
            weights = Solver(gram.without(*both)).weights(products.without(*both))
            for outer, inner in (both, both[::-1]):
                pairs = split.test_pairs(inner)
                fit[outer] += _pearson(self._x[pairs, :-1] @ weights, targets[:, pairs].T)
        return fit.argmax(axis=1)


class _Products:
    """XᵀY of each block, or XᵀX, for X and Y whose last column is ones. Sums of blocks come out centred."""

    def __init__(self, split: Split, x: Array, y: Array | None = None) -> None:
        self.split = split
        self._blocks = {}
        for folds, pairs in split.blocks.items():
            own = x[pairs]
            self._blocks[folds] = own.T @ (own if y is None else y[pairs])

    def without(self, *folds: int) -> Array:
        first, *rest = [xy for (a, b), xy in self._blocks.items() if a not in folds and b not in folds]
        total = first.copy()
        for xy in rest:
            total += xy
        total -= np.outer(total[:, -1], total[-1] / total[-1, -1])
        return total[:-1, :-1]


def _predictors(channels: Array) -> Array:
    x = channels[:, np.ptp(channels, axis=0) > 0].astype(float)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    # Ridge is blind to a rotation of its predictors, and one rotation leaves no more of them than pairs.
    x = np.asarray(np.linalg.qr(x.T, mode="r")).T if x.shape[1] > len(x) else x
    # Nor do columns of zeros change it.
    return np.pad(x, [(0, 0), (0, max(0, MIN_PREDICTORS - x.shape[1]))])


def _with_ones(columns: Array) -> Array:
    return np.hstack([columns, np.ones((len(columns), 1), columns.dtype)])


def _pearson(paths: Array, observed: Array) -> Array:
    """penalties × targets, for penalties × pairs × targets against pairs × targets."""
    paths, observed = paths - paths.mean(axis=1, keepdims=True), observed - observed.mean(axis=0)
    spread = np.sqrt(np.sum(paths**2, axis=1) * np.sum(observed**2, axis=0))
    return np.sum(paths * observed, axis=1) / np.maximum(spread, 1e-30)
