"""Solving one training set's normal equations for every penalty and target."""

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from brainlayers.core.arrays import Array

# As shares of the channels' total variance on the training pairs.
PENALTIES = 10.0 ** np.arange(1, -6, -1)
MIN_PREDICTORS = 2
# The predictors are z-scored, so a sum of squares below this is rounding error.
_CONSTANT = 1e-6
_WORKSPACE = 128
# scipy and numpy each bring a pool of threads, and pools that take turns hold each other up.
_one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


class Solver:
    """XᵀX as QTQᵀ with T tridiagonal, which serves every penalty at a quarter of the cost of eigenvectors.

    Predictors that are all constant get no weight.
    """

    @_one_thread
    def __init__(self, gram: Array) -> None:
        self._total = np.trace(gram)
        packed, self._diagonal, self._beside, self._scales, _ = lapack.dsytrd(
            gram.T, lower=True, lwork=_WORKSPACE * len(gram)
        )
        self._reflectors = np.asfortranarray(packed[1:, :-1])

    def weights(self, products: Array) -> Array:
        """penalties × channels × targets, for XᵀY as channels × targets."""
        if self._total < _CONSTANT:
            return np.zeros((len(PENALTIES), *products.shape))
        paths = self._rotate(np.hstack(self._solve(products)), "N")
        return paths.reshape(len(products), len(PENALTIES), -1).swapaxes(0, 1)

    def mean_weights(self, products: Array) -> Array:
        """channels × targets: the mean over penalties, each scaled to fit noise with the same spread."""
        if self._total < _CONSTANT:
            return np.zeros(products.shape)
        values = lapack.dsterf(self._diagonal, self._beside)[0]
        spreads = np.linalg.norm(values / (values + PENALTIES[:, None] * self._total), axis=1)
        total = sum(path / spread for path, spread in zip(self._solve(products), spreads, strict=True))
        return self._rotate(total / len(PENALTIES), "N")

    def _solve(self, products: Array) -> list[Array]:
        """For each penalty, Qᵀ times the weights."""
        rotated = self._rotate(products, "T")
        return [lapack.dptsv(self._diagonal + a * self._total, self._beside, rotated)[2] for a in PENALTIES]

    @_one_thread
    def _rotate(self, columns: Array, transpose: str) -> Array:
        """Q ("N") or Qᵀ ("T") times `columns`. Q leaves the first row alone."""
        work = _WORKSPACE * (columns.shape[1] + _WORKSPACE)
        rotated = np.array(columns, order="F")
        rotated[1:] = lapack.dormqr("L", transpose, self._reflectors, self._scales, columns[1:], work)[0]
        return rotated
