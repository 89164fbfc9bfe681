"""Cubic B-spline interpolation of a volume at affinely moved points, many times faster than SciPy's."""

from functools import cache

import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter1d, spline_filter1d

from brainlayers.core.arrays import Array

_BATCH = 256  # Points at a time, whose weights are computed side by side.
_NEGLIGIBLE = 1e-10  # Smaller weights would underflow single precision, which is slow on some processors.


def interpolate(volume: Array, matrix: Array, points: Array) -> Array:
    """The values of `volume` where a 4 × 4 `matrix` takes `points` (3 × n). Outside it, those at its edge."""
    return evaluate(_filter(volume, [_prefilter(size) for size in volume.shape]), matrix, points)


def blurred(volume: Array, widths: Array) -> Array:
    """Smoothed by a Gaussian of these `widths` in voxels, and padded."""
    return _filter(volume, [_gaussian(*axis) for axis in zip(volume.shape, widths.tolist(), strict=True)])


def pad(volume: Array) -> Array:
    """With the mirrored margin that `evaluate` reads."""
    return volume.take(_mirrored(volume.shape)).astype(np.float32, copy=False)


@njit(cache=True, fastmath=True, nogil=True)
def evaluate(padded: Array, matrix: Array, points: Array) -> Array:
    """The spline with these coefficients. Given a plain volume instead, it smooths that a little."""
    values = np.empty(points.shape[1], np.float32)
    firsts, weights = np.empty((3, _BATCH), np.uint32), np.empty((3, 4, _BATCH), np.float32)
    # Unsigned indices spare the check for negative ones.
    flat, row = padded.reshape(-1), np.uint64(padded.shape[2])
    plane = np.uint64(padded.shape[1]) * row
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for start in range(0, len(values), _BATCH):
        batch = values[start : start + _BATCH]
        for axis in range(3):
            _taps(matrix[axis], points, start, len(batch), padded.shape[axis], firsts[axis], weights[axis])
        for n in range(len(batch)):
            corner = firsts[0, n] * plane + firsts[1, n] * row + firsts[2, n]
            k0, k1, k2, k3 = weights[2, 0, n], weights[2, 1, n], weights[2, 2, n], weights[2, 3, n]
            total = np.float32(0)
            for i in range(4):
                sheet = np.float32(0)
                for j in range(4):
                    at = corner + np.uint64(i) * plane + np.uint64(j) * row
                    line = k0 * flat[at] + k1 * flat[at + one] + k2 * flat[at + two] + k3 * flat[at + three]
                    sheet += weights[1, j, n] * line
                total += weights[0, i, n] * sheet
            batch[n] = total
    return values


@njit(fastmath=True)
def _taps(
    along: Array, points: Array, start: int, count: int, padded_size: int, firsts: Array, weights: Array
) -> None:
    """Along one axis, fill in the first of four coefficients of `count` points, and their weights."""
    x, y, z = points[0, start:], points[1, start:], points[2, start:]
    a, b, c, shift = along[0], along[1], along[2], along[3]
    for n in range(count):
        position = min(max(a * x[n] + b * y[n] + c * z[n] + shift, 0.0), padded_size - 4.0)
        first = min(np.uint32(np.int32(position)), np.uint32(padded_size - 4))
        t = position - np.int32(first)
        s = 1 - t
        firsts[n] = first
        weights[0, n] = s * s * s / 6
        weights[1, n] = 2 / 3 - t * t * (1 - t / 2)
        weights[2, n] = 2 / 3 - s * s * (1 - s / 2)
        weights[3, n] = t * t * t / 6


def _filter(volume: Array, matrices: list[Array]) -> Array:
    """A separable filter as three matrix products, which beat a loop over lines at the size of a scan."""
    result = volume.astype(np.float32, copy=False)
    for matrix in matrices:
        result = result.reshape(len(matrix), -1).T @ matrix
    return result.reshape([matrix.shape[1] for matrix in matrices])


@cache
def _prefilter(size: int) -> Array:
    return _padding(spline_filter1d(np.eye(size), mode="mirror"))


@cache
def _gaussian(size: int, width: float) -> Array:
    return _padding(gaussian_filter1d(np.eye(size), width, mode="nearest", truncate=3))


def _padding(matrix: Array) -> Array:
    """A filter along one axis, inputs × outputs, made to put out the margin too."""
    matrix = matrix * (np.abs(matrix) > _NEGLIGIBLE)
    return matrix[:, _mirrored(matrix.shape[1:])].astype(np.float32)


@cache
def _mirrored(shape: tuple[int, ...]) -> Array:
    return np.pad(np.arange(np.prod(shape)).reshape(shape), (1, 2), mode="reflect")
