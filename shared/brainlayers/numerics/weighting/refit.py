"""Refitting a ridge to thousands of permuted RDMs.

With its weights averaged over all penalties the ridge chooses nothing on the data, so its held-out
covariance with a target is a quadratic form. Only the order of multiplying it out is left to choose.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import square
from brainlayers.numerics.rdms.permutation import Relabelling
from brainlayers.numerics.simd import TILE_ROWS
from brainlayers.numerics.stats.ranks import standard_ranks
from brainlayers.numerics.tiles import product
from brainlayers.numerics.weighting.forms import Factors, Strips, relabelled_forms
from brainlayers.numerics.weighting.ridge import ChannelRidge, centred_rows
from brainlayers.numerics.weighting.splits import ObjectSplit, held_out_pairs, padded

_CACHED_VALUES = 2**17


class _HeldOut(NamedTuple):
    objects: Array
    trained: Array
    """Whether each pair is trained on."""
    pairs: Array
    hat: Array
    """`pairs` × all columns of X: from the training pairs' XᵀY to this fold's centred predictions."""


class Weighted:
    """The refit of a `ridge` over all pairs, in the order that takes the fewest multiplications."""

    def __init__(self, ridge: ChannelRidge) -> None:
        self._x, self._splits = ridge.x.astype(np.float32, copy=False), ridge.splits
        self._folds = []
        for split in ridge.splits:
            tests = held_out_pairs([split])
            hats = ridge.solver(split).mean_weights(centred_rows(ridge.x, *padded(tests)).mT)
            for fold, (test, hat) in enumerate(
                zip(tests, hats.mT.astype(np.float32, order="C"), strict=True)
            ):
                objects = np.flatnonzero(split.fold_of == fold)
                self._folds.append(_HeldOut(objects, split.trains[fold], test, hat[: len(test)]))
        self._tested = np.concatenate([fold.pairs for fold in self._folds])
        (n_pairs, width), n_distinct = self._x.shape, len(np.unique(self._tested))
        n_rows = [len(fold.pairs) + -len(fold.pairs) % TILE_ROWS for fold in self._folds]
        n_touched = [n_pairs - np.count_nonzero(fold.trained) for fold in self._folds]
        by_parts = self._by_group if len(self._splits) == 1 else self._by_object
        costs = {
            by_parts: width * (min(len(self._splits), 2) * n_pairs + 1.5 * len(self._tested)),
            self._by_pair: n_distinct * (n_pairs - n_distinct / 2),
            self._by_fold: width * (n_pairs + n_distinct) + float(np.dot(n_rows, n_touched)),
        }
        self._form = min(costs, key=costs.__getitem__)()

    def covariances(self, targets: Array, orders: Array) -> Array:
        """ROIs × orders: the held-out covariance with pairs × ROIs `targets`, summed over folds."""
        return relabelled_forms(*self._form, targets, self._splits[0].pairs, orders)

    def by_split(self, targets: Array) -> Array:
        """splits × ROIs: the parts of `covariances` in the true order."""
        parts, folds = np.zeros((len(self._splits), targets.shape[1])), iter(self._folds)
        for total, split in zip(parts, self._splits, strict=True):
            trained = (split.trains.T[..., None] * targets[:, None]).reshape(len(targets), -1)
            products = product(self._x.T, trained).reshape(-1, len(split.folds), targets.shape[1])
            for own, fold in zip(products.swapaxes(0, 1), folds, strict=False):
                total += np.sum(fold.hat @ own * targets[fold.pairs], axis=0)
        return parts

    def _by_pair(self) -> tuple[Strips, Factors]:
        """The form's own matrix, which has rows only for the pairs that some fold tests."""
        tested = np.unique(self._tested)
        pairs = np.concatenate([tested, np.setdiff1d(np.arange(len(self._x)), tested)])
        matrix, x = np.zeros((len(tested), len(pairs)), np.float32), self._x[pairs].T.copy()
        predictions = product(np.vstack([fold.hat for fold in self._folds]), x)
        for fold, rows in zip(self._folds, self._hat_rows(0), strict=True):
            matrix[np.searchsorted(tested, fold.pairs)] += predictions[rows] * fold.trained[pairs]
        return Strips.of([(pairs, matrix)]), Factors.of(np.zeros((0, 0)))

    def _by_fold(self) -> tuple[Strips, Factors]:
        """As if every fold trained on all pairs, less the written-out part of the pairs that touch it."""
        x, tested, touching = self._x, np.unique(self._tested), []
        hats = np.zeros((len(tested), x.shape[1]), np.float32)
        for fold in self._folds:
            hats[np.searchsorted(tested, fold.pairs)] += fold.hat
            others = np.setdiff1d(np.flatnonzero(~fold.trained), fold.pairs, assume_unique=True)
            pairs = np.concatenate([fold.pairs, others])
            touching.append((pairs, product(x[pairs], -fold.hat.T).T))
        plain = [(np.arange(len(x)),) * 2, (tested, len(x) + np.arange(len(tested)))]
        return Strips.of(touching), Factors.of(np.vstack([x, hats]), plain, couples=[(0, 1)])

    def _by_group(self) -> tuple[Strips, Factors]:
        """A training set's XᵀY is that of all pairs, less the groups that touch the fold."""
        (split,) = self._splits
        taken = [np.flatnonzero(shares < 0) for shares in split.shares]
        return Strips.of([]), self._factors(list(split.groups.values()), 1, taken, [None] * len(taken))

    def _by_object(self) -> tuple[Strips, Factors]:
        """A training set's XᵀY is that of all pairs, less the rows of the held-out objects, plus their own
        pairs, which both rows took away. So each object's row is multiplied once, for all splits."""
        x, n = self._x, self._splits[0].pairs.n_objects
        parts = list(square(np.arange(len(x)))[~np.eye(n, dtype=bool)].reshape(n, -1))
        # With few of them, the own pairs' part is cheaper after the hat than before it.
        few = [len(fold.pairs) < 2 * x.shape[1] for fold in self._folds]
        after = [(f.pairs, f.hat @ x[f.pairs].T) for f, own in zip(self._folds, few, strict=True) if own]
        added = [None if own else fold.pairs for fold, own in zip(self._folds, few, strict=True)]
        return Strips.of(after), self._factors(parts, 2, [fold.objects for fold in self._folds], added)

    def _factors(
        self, parts: list[Array], n_times: int, taken: list[Array], added: Sequence[Array | None]
    ) -> Factors:
        """`parts` hold each pair `n_times`. Training is all, less parts `taken`, plus pairs `added`."""
        plain = [(own, own) for own in parts]
        plain += zip([fold.pairs for fold in self._folds], self._hat_rows(len(self._x)), strict=True)
        whole = len(plain) + sum(own is not None for own in added)
        mixed, couples = [(np.arange(len(parts)), np.full(len(parts), 1 / n_times))], []
        for number, (less, more) in enumerate(zip(taken, added, strict=True)):
            plus = [whole] if more is None else [whole, len(plain)]
            plain += [] if more is None else [(more, more)]
            couples.append((len(parts) + number, whole + len(mixed)))
            mixed.append((np.append(plus, less), np.repeat([1, -1], [len(plus), len(less)])))
        return Factors.of(np.vstack([self._x, *(fold.hat for fold in self._folds)]), plain, mixed, couples)

    def _hat_rows(self, first: int) -> list[Array]:
        """Where each fold's hat lies among them all, from row `first` on."""
        ends = np.cumsum([len(fold.pairs) for fold in self._folds])
        return np.split(first + np.arange(ends[-1]), ends[:-1])


class Fixed:
    """A model with nothing to fit, whose prediction is its `rdm`'s ranks, with 0 for a missing pair."""

    def __init__(self, rdm: Array, splits: Sequence[ObjectSplit]) -> None:
        ranks = np.nan_to_num(standard_ranks(rdm))
        self._pairs = splits[0].pairs
        self._weights = np.zeros((len(splits), len(ranks)), np.float32)
        for weights, split in zip(self._weights, splits, strict=True):
            for pairs in map(split.test_pairs, split.folds):
                weights[pairs] = ranks[pairs] - ranks[pairs].mean()
        self.weights = self._weights.sum(axis=0)

    def by_split(self, targets: Array) -> Array:
        return self._weights @ targets

    def covariances(self, targets: Array, orders: Array) -> Array:
        # To relabel the one model the other way is the same as to relabel every ROI.
        inverse, step = np.argsort(orders, axis=1), max(16, _CACHED_VALUES // len(targets))
        batches = np.split(inverse, range(step, len(orders), step))
        parts = [targets.T @ self.weights.take(self._pairs.relabelled(own)) for own in batches]
        return np.hstack(parts, dtype=float)


Refit = Weighted | Fixed


def block_covariances(ridge: ChannelRidge, targets: Array, relabelling: Relabelling, moved: Array) -> Array:
    """ROIs × (1 + permutations): the same statistic, for pairs × ROIs `targets` in blocks of objects.

    XᵀY is a sum over the bundles, so it is computed for each bundle in each of its few orders, and every
    permutation adds up its own choice of those. `moved` is pairs × orders, from `Pairs.relabelled`.
    """
    (split,), x, n_orders = ridge.splits, ridge.x, moved.shape[1]
    bundle_of, fold_of, spans = _bundles(split, relabelling.choices.shape[1])
    products = np.empty((targets.shape[1], len(spans), n_orders, x.shape[1]), np.float32)
    sums = np.empty((len(spans), x.shape[1]), x.dtype)
    for number, span in enumerate(spans):
        rows, own = x[span], targets.take(moved[span], axis=0).reshape(len(span), -1)
        own, sums[number] = product(own.T.astype(x.dtype, copy=False), rows), rows.sum(axis=0)
        products[:, number] = own.reshape(n_orders, -1, x.shape[1]).swapaxes(0, 1)
    inside, present = padded([np.flatnonzero(fold_of == fold) for fold in split.folds])
    sums = sums[inside] * present[..., None]
    means = sums.sum(axis=1) / sums[..., -1:].sum(axis=1)
    own = products.swapaxes(0, 1)[inside]
    own -= own[..., -1:] * means[:, None, None, None]
    hats = ridge.solver(split).mean_weights(
        own.reshape(len(own), -1, x.shape[1]).astype(x.dtype, copy=False).mT
    )
    tested = np.empty_like(products)
    tested.swapaxes(0, 1)[inside[present]] = hats.mT.reshape(own.shape)[present]
    # A bundle is trained on by the bundles of the other folds.
    apart = np.repeat(fold_of, n_orders)
    chosen = np.eye(n_orders, dtype=np.float32)[relabelling.choices[:, bundle_of]].reshape(-1, len(apart))
    statistics = np.zeros((len(products), len(chosen)))
    for total, trained, test in zip(statistics, products, tested, strict=True):
        trained, test = trained.reshape(len(apart), -1), test.reshape(len(apart), -1)
        if len(apart) < x.shape[1]:
            total += np.vecdot(chosen @ (test @ trained.T * (apart[:, None] != apart)), chosen)
            continue
        parts = [[chosen[:, apart == f] @ own[apart == f] for f in split.folds] for own in (trained, test)]
        everything = sum(parts[0])
        total += sum(np.vecdot(everything - own, hat) for own, hat in zip(*parts, strict=True))
    return statistics


def _bundles(split: ObjectSplit, n_bundles: int) -> tuple[Array, Array, list[Array]]:
    """The bundles, divided where they lie in several folds: each part's bundle, its fold and its pairs."""
    pairs = split.pairs
    by_block = [np.arange(len(pairs.blocks)) % n_bundles, split.fold_of[pairs.padded[:, 0]]]
    (bundle_of, fold_of), part_of = np.unique(by_block, axis=1, return_inverse=True)
    of_pair = part_of[pairs.block_of[pairs.first]]
    ends = np.cumsum(np.bincount(of_pair))
    return bundle_of, fold_of, np.split(np.argsort(of_pair, kind="stable"), ends[:-1])
