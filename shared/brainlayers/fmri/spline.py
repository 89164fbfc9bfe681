"""Cubic B-spline interpolation of a volume at affinely moved points, several times faster than SciPy's."""

import numpy as np
from numba import njit
from scipy.ndimage import spline_filter

from brainlayers.core.arrays import Array


def interpolate(volume: Array, points: Array) -> Array:
    """The values of `volume` at `points` (n × 3, in voxels). Outside it, those at its edge."""
    return evaluate(pad(spline_filter(volume, output=np.float32, mode="mirror")), points)


def pad(coefficients: Array) -> Array:
    """With the mirrored margin that `evaluate` reads."""
    return np.ascontiguousarray(np.pad(coefficients, (1, 2), mode="reflect"), dtype=np.float32)


@njit(cache=True, fastmath=True)
def evaluate(padded: Array, points: Array) -> Array:
    """The spline with these coefficients. Given a plain volume instead, it smooths that a little."""
    values = np.empty(len(points))
    for n in range(len(points)):
        i, along_i = _taps(points[n, 0], padded.shape[0])
        j, along_j = _taps(points[n, 1], padded.shape[1])
        k, along_k = _taps(points[n, 2], padded.shape[2])
        total = 0.0
        for a in range(4):
            for b in range(4):
                row = padded[i + a, j + b, k:]
                line = along_k[0] * row[0] + along_k[1] * row[1] + along_k[2] * row[2] + along_k[3] * row[3]
                total += along_i[a] * along_j[b] * line
        values[n] = total
    return values


@njit(cache=True, fastmath=True)
def _taps(position: float, padded_size: int) -> tuple[int, tuple[float, float, float, float]]:
    """The first of four coefficients along one axis, and their weights."""
    position = min(max(position, 0.0), padded_size - 4.0)
    first = min(max(int(position), 0), padded_size - 4)
    t = position - first
    s = 1 - t
    return first, (s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6)
