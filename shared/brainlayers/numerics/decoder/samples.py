"""Z-scoring sensors on each fold's training trials, in as few dimensions as the data fill.

After a Maxwell filter, 306 sensors hold about 70 signals. Fitting those alone gives the same decoder.
"""

import numpy as np
from scipy import linalg

from brainlayers.core.arrays import Array


class Samples:
    """times × trials × sensors, and what all folds share of them."""

    def __init__(self, data: Array) -> None:
        self.mean = data.mean(axis=1, keepdims=True, dtype=float)
        self.centred = data - self.mean
        self.squares = self.centred**2
        self.coordinates: Array = self.centred
        """times × trials × signals: the centred data are `coordinates @ patterns.T`."""
        self.patterns: Array | None = None
        """sensors × signals, or None if the signals are not few, and so are the sensors themselves."""
        if space := self._row_space():
            length, basis = space
            self.coordinates, self.patterns = self.centred @ (basis / length), basis * length

    def _row_space(self) -> tuple[Array, Array] | None:
        """Each sensor's length, sensors × 1, and an orthonormal basis of the data divided by it."""
        size = np.sqrt(self.squares.sum(axis=(1, 2), keepdims=True))
        rows = (self.centred / (size + 1e-300)).reshape(-1, self.centred.shape[2])
        gram = rows.T @ rows
        length = np.sqrt(np.diag(gram))[:, None] + 1e-150
        factor, pivots, rank, _ = linalg.lapack.dpstrf(gram / (length * length.T), tol=1e-12, lower=True)
        if not 0 < rank <= len(gram) / 2:
            return None
        return length, np.linalg.qr(np.tril(factor)[np.argsort(pivots), :rank]).Q


class Scaler:
    """The z-scores that `train` trials give the sensors of `samples`. A constant sensor becomes zero.

    Where there are few signals the z-scores are rotated into them, which changes no penalised fit.
    """

    def __init__(self, samples: Samples, train: Array) -> None:
        self._samples = samples
        share = np.bincount(train, minlength=samples.centred.shape[1])[None] / len(train)
        offset, square = share @ samples.centred, share @ samples.squares
        self._mean = samples.mean + offset
        self._centre = offset if samples.patterns is None else share @ samples.coordinates
        variance = square - offset**2
        varies = variance > 1e-12 * square + 1e-24 * self._mean**2
        self._precision = np.divide(1, variance, out=np.zeros_like(variance), where=varies)
        self._root = None if samples.patterns is None else np.linalg.cholesky(self.metric())

    def metric(self) -> Array:
        """times × signals × signals: between two trials' coordinates, the product of their z-scores."""
        if (patterns := self._samples.patterns) is None:
            return self._precision * np.eye(self._precision.shape[2])
        metric = (self._precision * patterns.T) @ patterns
        # A signal may lie wholly in sensors that are constant on these trials.
        trace = np.einsum("tss->t", metric)
        np.einsum("tss->ts", metric)[:] += np.where(trace > 0, 1e-13 * trace, 1)[:, None]
        return metric

    def z_scores(self, trials: Array) -> Array:
        """times × trials × signals."""
        z = self._samples.coordinates.take(trials, axis=1)
        z -= self._centre
        return np.multiply(z, np.sqrt(self._precision), out=z) if self._root is None else z @ self._root

    def to_sensors(self, weights: Array, intercepts: Array) -> tuple[Array, Array]:
        """A fit to the z-scores, times × targets × (signals, 1), as one to the data as they came."""
        if self._root is None or self._samples.patterns is None:
            weights = weights * np.sqrt(self._precision)
        else:
            weights = (
                self._precision * (self._samples.patterns @ np.linalg.solve(self._root.mT, weights.mT)).mT
            )
        return weights, intercepts - weights @ self._mean.mT
