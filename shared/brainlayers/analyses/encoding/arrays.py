"""Encoding as a function of arrays, for notebooks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brainlayers.analyses.encoding.cost import fit_memory
from brainlayers.analyses.encoding.model.features import Features, read_features
from brainlayers.analyses.encoding.model.folds import Fold
from brainlayers.analyses.encoding.model.solvers import (
    Predict,
    centred_voxels,
    fit_folds,
    fitted_batches,
    precision,
)
from brainlayers.core.arrays import Array, slices
from brainlayers.core.errors import InputError
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.threads import Each, thread_map

_BLOCK_VALUES = 2**24
_FEWEST_TRAINING, _FEWEST_TESTED = 3, 2


@dataclass(frozen=True)
class Encoding:
    """How well each voxel was predicted."""

    fold_scores: Array
    """folds × voxels: Pearson's r on the test stimuli. 0 where the voxel or its prediction is constant."""

    @property
    def scores(self) -> Array:
        """Each voxel's mean Pearson's r over folds."""
        return self.fold_scores.mean(axis=0)


def encode(
    features: ArrayLike,
    responses: ArrayLike,
    folds: Iterable[tuple[ArrayLike, ArrayLike]],
    *,
    objects: ArrayLike | None = None,
    components: int = 1024,
    seed: int = 0,
) -> Encoding:
    """Predict each voxel from a model's units by ridge regression, and score it on held-out stimuli.

    In each fold it minimises |y − Xw − b|² + λ|w|² on the training stimuli. Each voxel gets the best of 13
    values of λ, chosen on those stimuli alone. docs/encoding.md says how, for each size of study.

    Args:
        features: stimuli × units. Further axes are flattened. Units are not z-scored.
        responses: stimuli × voxels.
        folds: (train, test) indices of stimuli, such as `KFold(5).split(features)`.
        objects: each stimulus's object, where objects have several images; none by default. λ is then chosen
            by leaving out whole objects, and no fold may both train and test on an object.
        components: with over 3,000 stimuli, more than twice this many units are reduced to this many leading
            components; 1,024 by default.
        seed: for finding those components; 0 by default.

    Returns:
        `.scores`, each voxel's mean Pearson's r over folds, and `.fold_scores`, folds × voxels.
    """
    units, voxels = _numbers(features, "features", "units"), _numbers(responses, "responses", "voxels")
    n, n_units = units.shape
    labels = np.arange(n) if objects is None else np.asarray(objects)
    if len(voxels) != n or labels.shape != (n,):
        name, shape = ("responses", voxels.shape) if len(voxels) != n else ("objects", labels.shape)
        raise InputError(f"features has {n} stimuli, but {name} has shape {shape}. Put the stimuli first.")
    if len(unnamed := np.flatnonzero(pd.isna(labels))):
        raise InputError(f"objects is missing in row {unnamed[0]}. Name every stimulus's object.")
    if components < 1:
        raise InputError(f"components is {components}, but should be at least 1.")
    object_of = np.unique(labels, return_inverse=True)[1]
    if not isinstance(folds, Iterable):
        raise InputError("folds should be (train, test) pairs of indices, such as KFold(5).split(features).")
    splits = [_fold(number, pair, object_of) for number, pair in enumerate(folds)]
    if not splits:
        raise InputError("folds is empty. A generator such as KFold(5).split(features) serves only once.")
    require_memory(
        units.nbytes + voxels.nbytes + fit_memory(n, n_units, components, len(splits)),
        f"Encoding {n:,} stimuli in {len(splits)} folds",
        "Use fewer folds or components.",
    )
    blocks = (units[:, block] for block in slices(n_units, max(1, _BLOCK_VALUES // n)))
    with thread_map() as each:
        layer = read_features(blocks, (n, n_units), components, seed, each)

        def score(tested: list[Fold], fits: list[Predict], batch: slice) -> Array:
            own = centred_voxels(voxels[:, batch])
            own /= np.maximum(np.abs(own).max(axis=1, keepdims=True), np.finfo(own.dtype).tiny)
            own = own.astype(precision(*voxels.shape), copy=False)
            observed = (np.take(own, fold.test, axis=1) for fold in tested)
            predicted = (values for predict in fits for values in predict(own))
            return np.array([_pearson(*pair) for pair in zip(predicted, observed, strict=True)], float)

        groups = _fitted(layer, object_of, splits, voxels.shape[1], each)
        scoring = [each(partial(score, *group), fitted_batches(voxels.shape[1])) for group in groups]
        return Encoding(np.block([[*by_batch] for by_batch in scoring]))


def _fitted(
    layer: Features, object_of: Array, folds: list[Fold], n_voxels: int, each: Each
) -> Iterator[tuple[list[Fold], list[Predict]]]:
    """The folds with their fits. The last comes apart, so that no thread is idle while it is fitted."""
    if layer.form != "gram" or len(folds) == 1:
        yield folds, [fit_folds(layer, object_of, folds, n_voxels, each)]
        return
    fits = each(lambda fold: fit_folds(layer, object_of, [fold], n_voxels), folds)
    yield folds[:-1], list(islice(fits, len(folds) - 1))
    yield folds[-1:], list(fits)


def _pearson(first: Array, second: Array) -> Array:
    for rows in (first, second):
        rows -= rows[:, :1].copy()
        rows -= rows.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.vecdot(first, first)) * np.sqrt(np.vecdot(second, second))
    return np.vecdot(first, second) / np.where(lengths > 0, lengths, np.inf)


def _numbers(given: ArrayLike, name: str, columns: str) -> Array:
    values = np.asarray(given)
    if values.dtype.kind not in "biuf" or values.ndim < 2 or not values.size:
        raise InputError(
            f"{name} has shape {values.shape} and type {values.dtype}, but should be numbers, stimuli × "
            f"{columns}. Write values[:, None] for a single column."
        )
    values = values.reshape(len(values), -1).astype(np.result_type(values.dtype, np.float32), copy=False)
    if not np.isfinite([values.min(), values.max()]).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{name} is not finite in row {row}, column {column}. Leave out such {columns}.")
    return values


def _fold(number: int, pair: tuple[ArrayLike, ArrayLike], object_of: Array) -> Fold:
    n = len(object_of)
    sides = [np.asarray(side) for side in pair] if isinstance(pair, Iterable) else []
    sides = [np.flatnonzero(side) if side.dtype == bool and side.shape == (n,) else side for side in sides]
    if len(sides) != 2 or not all(
        side.ndim == 1
        and side.dtype.kind in "iu"
        and ((side >= 0) & (side < n)).all()
        and len(np.unique(side)) == len(side)
        for side in sides
    ):
        raise InputError(f"Fold {number} should be (train, test): distinct indices from 0 to {n - 1}.")
    train, test = sides
    if np.intersect1d(object_of[train], object_of[test]).size:
        raise InputError(
            f"Fold {number} tests on stimuli or objects that it trains on. Hold out all images of an object "
            "together, as GroupKFold does."
        )
    if len(np.unique(object_of[train])) < _FEWEST_TRAINING or len(test) < _FEWEST_TESTED:
        raise InputError(
            f"Fold {number} needs {_FEWEST_TRAINING} objects to train on, and {_FEWEST_TESTED} stimuli to "
            "correlate over. Use fewer folds."
        )
    return Fold(np.isin(np.arange(n), train), test)
