"""Ridge regression from a layer's units to many voxels, computed from the layer's Gram matrix."""

from collections.abc import Iterable

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.baselines import without_baselines

# As shares of the units' total sum of squares on the training stimuli.
PENALTIES = np.logspace(1, -5, 13)
# The last training object of a run is explained by its baseline alone, and has no error to divide.
_TINY = 1e-10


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
    `object_of` numbers each stimulus's object. b is a constant, plus any `baselines`, stimuli × patterns.
    """

    def __init__(
        self, gram: Array, object_of: Array, training: Array, baselines: Array | None = None
    ) -> None:
        baselines = np.empty((len(gram), 0)) if baselines is None else baselines
        whole = np.ones(training.sum(), bool)
        towards = without_baselines(gram[:, training], baselines, training)
        towards = without_baselines(towards.T, baselines[training], whole).T
        fitted = np.eye(len(whole)) - without_baselines(np.eye(len(whole)), baselines[training], whole)
        size = np.trace(towards[training])
        # What baselines leave of a layer that knows only the runs is rounding error.
        towards *= 1 / size if size > 1e-13 * np.trace(gram) else 0
        # Lowering the eigenvalues of b's patterns to −1 puts them first, apart from the other zero ones.
        values, vectors = np.linalg.eigh(towards[training] - fitted)
        self._basis = vectors[:, values > -0.5]
        self._gains = 1 / (np.maximum(values[values > -0.5], 0) + PENALTIES[:, None])
        self._to_test = towards[~training] @ self._basis
        self._to_errors = _left_out_errors(self._basis, self._gains, object_of[training])

    def predict(self, responses: Array) -> Array:
        """The other stimuli × voxels, less b, from the training stimuli × voxels."""
        components = self._basis.T @ (responses - responses.mean(axis=0, dtype=float))
        # Single precision is enough to choose a penalty, which is most of the work.
        scaled = (components / np.maximum(np.abs(components).max(axis=0, initial=0), 1e-300)).astype(
            np.float32
        )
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
            operator[rows] = np.linalg.inv(weighted @ own.mT + _TINY * np.eye(size)) @ weighted
    return operators
