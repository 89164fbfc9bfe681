"""Refitting a ridge to thousands of permuted RDMs.

With its weights averaged over all penalties the ridge chooses nothing on the data, so its held-out
covariance with a target is a quadratic form. The two classes here are two orders of multiplying it out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import condensed, count_objects, pair_objects, square

# Where the two orders cost the same.
_PAIRS_PER_CHANNEL = 7
_STRIPS = 8


@dataclass(frozen=True)
class HeldOut:
    objects: Array
    """Whether each object is in this fold."""
    pairs: Array
    hat: Array
    """pairs × channels: from the training pairs' centred XᵀY to this fold's centred predictions."""


class ByChannel:
    """Costs pairs × channels a target.

    A training set's XᵀY is that of all pairs, less the rows of the held-out objects, plus their own pairs,
    which both rows took away. So each object's row is multiplied once, for all folds.
    """

    def __init__(self, x: Array, folds: Sequence[HeldOut]) -> None:
        self._rows = np.ascontiguousarray(square(x.T.astype(np.float32)).swapaxes(0, 1))
        self.values_per_target = len(self._rows) * max(len(self._rows), x.shape[1])
        # Every pair lies in two rows.
        self._shares = np.array([0.5 - fold.objects for fold in folds], np.float32)
        self._folds = []
        for fold, sums in zip(folds, self._shares @ self._rows.sum(axis=2, dtype=float), strict=True):
            test = x[fold.pairs]
            sums += test.sum(axis=0)
            # The last row of XᵀY, which is the sum of Y, serves to centre it.
            hat = np.column_stack([fold.hat, -fold.hat @ sums[:-1] / sums[-1]])
            cells = tuple(objects[fold.pairs] for objects in pair_objects(len(self._rows)))
            self._folds.append((cells, test.T.astype(np.float32), hat.astype(np.float32)))

    def held_out_covariance(self, targets: Array) -> Array:
        """For each of n × n × targets, the covariance of held-out predictions with it, summed over folds."""
        by_object = (self._rows @ targets).reshape(len(targets), -1)
        by_fold = (self._shares @ by_object).reshape(len(self._folds), -1, targets.shape[-1])
        total = np.zeros(targets.shape[-1])
        for products, (cells, test, hat) in zip(by_fold, self._folds, strict=True):
            observed = targets[cells]
            products += test @ observed
            total += np.einsum("ij,ij->j", hat @ products, observed)
        return total


class ByPair:
    """Costs pairs² ÷ 2 a target: the form's own matrix, kept as strips of its upper triangle."""

    def __init__(self, x: Array, folds: Sequence[HeldOut]) -> None:
        n_objects = count_objects(len(x))
        self.values_per_target = n_objects**2
        form = np.zeros((len(x), len(x)), np.float32)
        for fold in folds:
            training = np.flatnonzero(condensed(np.outer(~fold.objects, ~fold.objects)))
            weights = fold.hat @ x[training, :-1].T
            form[np.ix_(fold.pairs, training)] += weights - weights.mean(axis=1, keepdims=True)
        step = -(-len(x) // _STRIPS)
        self._strips = {}
        for start in range(0, len(x), step):
            strip = form[start : start + step, start:].copy()
            strip[:, step:] += form[start + step :, start : start + step].T
            self._strips[start] = strip

    def held_out_covariance(self, targets: Array) -> Array:
        y = targets[pair_objects(len(targets))]
        parts = [
            np.einsum("ij,ij->j", own @ y[at:], y[at : at + len(own)]) for at, own in self._strips.items()
        ]
        return np.sum(parts, axis=0, dtype=float)


Refit = ByChannel | ByPair


def cheaper_refit(x: Array, folds: Sequence[HeldOut]) -> Refit:
    """`x` is pairs × channels, with a last column of ones."""
    return (ByPair if len(x) < _PAIRS_PER_CHANNEL * x.shape[1] else ByChannel)(x, folds)
