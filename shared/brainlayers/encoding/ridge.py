"""Ridge regression from a layer's units to many voxels, computed from the layer's Gram matrix."""

from collections.abc import Iterable

import numpy as np

from brainlayers.core.arrays import Array

# As shares of the units' total sum of squares on the training stimuli.
PENALTIES = np.logspace(1, -5, 13)


def layer_gram(blocks: Iterable[Array]) -> tuple[Array, int]:
    """stimuli × stimuli from blocks of stimuli × …, and how many units were left out as not finite."""
    gram: Array = np.zeros(())
    n_dropped = 0
    for block in blocks:
        units = block.reshape(len(block), -1).astype(float)
        finite = np.isfinite(units).all(axis=0)
        units[:, ~finite] = 0
        # Each fit centres the units anew, so this shift changes no prediction. It only saves digits.
        units -= units[0].copy()
        gram = gram + units @ units.T
        n_dropped += int((~finite).sum())
    return gram, n_dropped


class KernelRidge:
    """Minimises |y − Xw − b|² + λ|w|² on the stimuli in `training`, where `gram` is XXᵀ of all stimuli.

    Each voxel gets the λ that best predicts its training responses when one object at a time is left out.
    `object_of` numbers each stimulus's object.
    """

    def __init__(self, gram: Array, object_of: Array, training: Array) -> None:
        towards = gram[:, training] - gram[np.ix_(training, training)].mean(axis=0)
        towards -= towards.mean(axis=1, keepdims=True)
        towards /= np.trace(towards[training]) or 1
        # Lowering the constant's eigenvalue to −1 puts it first, apart from the other zero ones.
        values, vectors = np.linalg.eigh(towards[training] - 1 / training.sum())
        self._basis = vectors[:, 1:]
        self._gains = 1 / (np.maximum(values[1:], 0) + PENALTIES[:, None])
        self._to_test = towards[~training] @ self._basis
        self._to_errors = _left_out_errors(self._basis, self._gains, object_of[training])

    def predict(self, responses: Array) -> Array:
        """The other stimuli × voxels, less the training mean, from the training stimuli × voxels."""
        components = self._basis.T @ (responses - responses.mean(axis=0, dtype=float))
        # Single precision is enough to choose a penalty, which is most of the work.
        scaled = (components / np.maximum(np.abs(components).max(axis=0), 1e-300)).astype(np.float32)
        errors = [np.square(operator @ scaled).sum(axis=0, dtype=float) for operator in self._to_errors]
        return self._to_test @ (self._gains[np.argmin(errors, axis=0)].T * components)


def _left_out_errors(basis: Array, gains: Array, object_of: Array) -> Array:
    """penalties × stimuli × components: from a voxel's components to its errors on left-out objects.

    With A = basis · diag(gains) · basisᵀ, an object's errors are its rows of Ay, divided by its block of A.
    """
    operators = np.empty((len(gains), *basis.shape), np.float32)
    order = np.argsort(object_of, kind="stable")
    sizes = np.bincount(object_of)[object_of[order]]
    for size in np.unique(sizes):
        rows = order[sizes == size].reshape(-1, size)
        own = basis[rows]
        for operator, gain in zip(operators, gains, strict=True):
            weighted = own * gain
            operator[rows] = np.linalg.inv(weighted @ own.mT) @ weighted
    return operators
