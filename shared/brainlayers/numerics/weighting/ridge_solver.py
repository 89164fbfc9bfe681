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
    """Gives one training set's ridge weights for any targets, at each of `PENALTIES`.

    The free predictors are regressed out of the others. What remains is kept as QTQᵀ with T tridiagonal,
    which serves every penalty at a quarter of the cost of eigenvectors.

    Args:
        gram: the centred XᵀX, predictors × predictors. Constant predictors get no weight.
        n_free: how many of the last predictors are not penalised; 0 by default.
    """

    @_one_thread
    def __init__(self, gram: Array, n_free: int = 0) -> None:
        self._n = n = len(gram) - n_free
        self._total = max(np.trace(gram[:n, :n]), _CONSTANT)
        # The free predictors may be one and the same, as for a model with two patterns.
        values, vectors = np.linalg.eigh(gram[n:, n:])
        kept = values > _CONSTANT
        self._rank = kept.sum()
        self._inverse = vectors[:, kept] / values[kept] @ vectors[:, kept].T
        self._slopes = self._inverse @ gram[n:, :n]
        rest = gram[:n, :n] - gram[:n, n:] @ self._slopes
        self._constant = np.trace(rest) < _CONSTANT
        packed, self._diagonal, self._beside, self._scales, _ = lapack.dsytrd(
            rest.T, lower=True, lwork=_WORKSPACE * n, overwrite_a=True
        )
        self._reflectors = np.asfortranarray(packed[1:, :-1])

    def predictions(self, products: Array, rows: Array) -> Array:
        """penalties × rows × targets, for XᵀY as predictors × targets and `rows` × predictors."""
        solved, free = np.hstack(self._solve(products)), rows[:, self._n :]
        penalised = rows[:, : self._n] - free @ self._slopes
        # Q can go with either factor. Over time there are far more targets than rows.
        if len(rows) < solved.shape[1]:
            paths = self._rotate(penalised.T, "T").T @ solved
        else:
            paths = penalised @ self._rotate(solved, "N")
        paths = paths.reshape(len(rows), len(PENALTIES), -1).swapaxes(0, 1)
        return paths + free @ (self._inverse @ products[self._n :])

    def chosen_weights(self, products: Array, penalties: Array) -> Array:
        """predictors × targets, each at its own index into `PENALTIES`."""
        chosen = np.array(self._solve(products))[penalties, :, np.arange(len(penalties))]
        return self._unrotated(chosen.T, products[self._n :])

    def mean_weights(self, products: Array) -> Array:
        """predictors × targets: the mean over penalties, each scaled to fit noise with the same spread."""
        values = lapack.dsterf(self._diagonal, self._beside)[0] * (not self._constant)
        squares = self._rank + np.sum((values / (values + PENALTIES[:, None] * self._total)) ** 2, axis=1)
        shares = 1 / np.sqrt(np.where(squares > 0, squares, np.inf)) / len(PENALTIES)
        total = np.tensordot(shares, self._solve(products), 1)
        return self._unrotated(total, products[self._n :] * shares.sum())

    def _unrotated(self, rotated: Array, free_products: Array) -> Array:
        """All the weights, from Qᵀ times the penalised ones."""
        penalised = self._rotate(rotated, "N")
        return np.vstack([penalised, self._inverse @ free_products - self._slopes @ penalised])

    def _solve(self, products: Array) -> list[Array]:
        """For each penalty, Qᵀ times the penalised weights."""
        if self._constant:
            return [np.zeros((self._n, products.shape[1]))] * len(PENALTIES)
        rotated = self._rotate(products[: self._n] - self._slopes.T @ products[self._n :], "T")
        return [lapack.dptsv(self._diagonal + a * self._total, self._beside, rotated)[2] for a in PENALTIES]

    @_one_thread
    def _rotate(self, columns: Array, transpose: str) -> Array:
        """Q ("N") or Qᵀ ("T") times `columns`. Q leaves the first row alone."""
        work = _WORKSPACE * (columns.shape[1] + _WORKSPACE)
        rotated = np.array(columns, order="F")
        rotated[1:] = lapack.dormqr("L", transpose, self._reflectors, self._scales, columns[1:], work)[0]
        return rotated
