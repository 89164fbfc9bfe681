"""Ridge regression from a layer's RDMs to the brain's RDM, tested on held-out objects.

A division of the objects into folds divides their pairs into blocks, one for each two folds. Every training
set, outer or inner, is a union of blocks, so one pass over the pairs gives the normal equations of them all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import pair_objects
from brainlayers.numerics.rdms.influence import correlation_gradient, training_influence
from brainlayers.numerics.stats.ranks import standardised
from brainlayers.numerics.stats.shuffles import OBJECTS_PER_FOLD, object_folds
from brainlayers.numerics.weighting.refit import HeldOut, Refit, cheaper_refit
from brainlayers.numerics.weighting.ridge_solver import MIN_PREDICTORS, PENALTIES, Solver

# Two folds of three objects: the fewest that give a correlation.
MIN_OBJECTS_RIDGE = 6
# Three folds: the fewest that leave inner ones.
MIN_OBJECTS_NESTED = 3 * OBJECTS_PER_FOLD
Inner = tuple[Array, Array]


class ObjectSplit:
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


def draw_splits(n_objects: int, n_folds: int, n_repeats: int, seed: int) -> list[ObjectSplit]:
    """Random divisions, into fewer than `n_folds` where that leaves a fold too few objects."""
    rng = np.random.default_rng([seed, 2])
    return [ObjectSplit(object_folds(n_objects, n_folds, rng)) for _ in range(n_repeats)]


def held_out_pairs(splits: Sequence[ObjectSplit]) -> list[Array]:
    """The test pairs of every fold of every split."""
    return [split.test_pairs(fold) for split in splits for fold in split.folds]


@dataclass(frozen=True)
class FoldFit:
    predicted: Array
    """targets × the fold's test pairs."""
    influence: Array
    """targets × objects: how far a second copy of each training object would move the fold's score."""
    inner: Inner | None
    """The other folds' test pairs, and targets × their predictions when each was held out with this one."""


class ChannelRidge:
    """Predicts RDMs from a layer's: minimises |y − Xw − Zv − b|² + λ|w|² over each fold's training pairs.

    Args:
        channels: X, pairs × channels. It is z-scored here, as Z is.
        splits: the divisions of the objects into folds. Inner folds choose λ.
        plain: Z, the whole layer's RDMs as pairs × RDMs; none by default. They are not penalised, so a large
            λ leaves the plain fit, and not nothing.
    """

    def __init__(self, channels: Array, splits: Sequence[ObjectSplit], plain: Array | None = None) -> None:
        free = np.empty((len(channels), 0)) if plain is None else np.nan_to_num(standardised(plain.T)).T
        self._x, self._n_free = _with_ones(_predictors(channels), free), free.shape[1]
        self._splits = splits
        self._outer: dict[ObjectSplit, list[Solver]] = {}

    def fit(self, targets: Array, observed: Array, *, keep_inner: bool = False) -> list[FoldFit]:
        """One fit for each fold of `held_out_pairs`.

        `targets` are trained on, and `observed` is what each is scored on; both are targets × pairs.
        """
        x, y, fits = self._x[:, :-1].astype(np.float32), targets.astype(np.float32), []
        for split in self._splits:
            for fold, (penalties, weights, inner) in enumerate(self._weights(split, targets, keep_inner)):
                test = split.test_pairs(fold)
                predicted = (weights.T @ self._x[test, :-1].T).astype(np.float32)
                gradient = self._x[test, :-1].T @ correlation_gradient(predicted, observed[:, test]).T
                pull = self._outer[split][fold].chosen_weights(gradient, penalties)
                fitted, leverage = np.split(np.hstack([weights, pull]).T.astype(np.float32) @ x.T, 2)
                influence = training_influence(y - fitted, leverage, split.fold_of != fold)
                fits.append(FoldFit(predicted, influence, inner))
        return fits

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

    def _weights(
        self, split: ObjectSplit, targets: Array, keep_inner: bool
    ) -> Iterator[tuple[Array, Array, Inner | None]]:
        """For each fold: each target's penalty, the weights as predictors × targets, and `FoldFit.inner`."""
        gram, products = _Products(split, self._x), _Products(split, self._x, _with_ones(targets.T))
        penalties, paths = self._choose_penalties(gram, products, targets, keep_inner)
        for fold, solver in enumerate(self._solvers(split, gram)):
            chosen, inner = penalties[fold], None
            if paths[fold]:
                pairs = np.hstack([split.test_pairs(other) for other in split.folds if other != fold])
                inner = pairs, np.hstack(paths[fold])[chosen, :, np.arange(len(targets))]
            yield chosen, solver.chosen_weights(products.without(fold), chosen), inner

    def _solvers(self, split: ObjectSplit, gram: "_Products | None" = None) -> list[Solver]:
        if split not in self._outer:
            gram = gram or _Products(split, self._x)
            self._outer[split] = [Solver(gram.without(fold), self._n_free) for fold in split.folds]
        return self._outer[split]

    def _choose_penalties(
        self, gram: "_Products", products: "_Products", targets: Array, keep_paths: bool
    ) -> tuple[Array, list[list[Array]]]:
        """folds × targets: the penalty that does best when each other fold is held out in turn as well.

        With `keep_paths`, also those other folds' centred predictions, each penalties × pairs × targets.
        """
        split = products.split
        kept: list[list[Array]] = [[] for _ in split.folds]
        if len(split.folds) == 2:
            return np.full((2, len(targets)), len(PENALTIES) // 2), kept
        fit = np.zeros((len(split.folds), len(PENALTIES), len(targets)))
        for both in combinations(split.folds, 2):
            tests = [split.test_pairs(inner) for inner in both]
            solver = Solver(gram.without(*both), self._n_free)
            predicted = solver.predictions(products.without(*both), self._x[np.hstack(tests), :-1])
            by_fold = np.split(predicted, [len(tests[0])], axis=1)
            for outer, pairs, paths in zip(both[::-1], tests, by_fold, strict=True):
                paths -= paths.mean(axis=1, keepdims=True)
                fit[outer] += _pearson(paths, targets[:, pairs].T)
                if keep_paths:
                    kept[outer].append(paths.astype(np.float32))
        return fit.argmax(axis=1), kept


class _Products:
    """Any training set's centred XᵀY, or XᵀX, from its blocks. The last columns of X and Y must be ones."""

    def __init__(self, split: ObjectSplit, x: Array, y: Array | None = None) -> None:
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


def _with_ones(*columns: Array) -> Array:
    return np.hstack([*columns, np.ones((len(columns[0]), 1), columns[0].dtype)])


def _pearson(paths: Array, observed: Array) -> Array:
    """penalties × targets, for centred penalties × pairs × targets against pairs × targets."""
    observed = observed - observed.mean(axis=0)
    spread = np.sqrt(np.sum(paths**2, axis=1) * np.sum(observed**2, axis=0))
    return np.sum(paths * observed, axis=1) / np.maximum(spread, 1e-30)
