"""Image operations that the control models share."""

from functools import cache

import numpy as np
from scipy import fft

from brainlayers.core.arrays import Array

_FILTERS_AT_ONCE = 4


class FilterBank:
    """Convolves square images of `size` with `kernels`, filters × k × k with k odd, by FFT.

    Beyond its edges, an image is either `mirrored` or zero.
    """

    def __init__(self, kernels: Array, size: int, *, mirrored: bool) -> None:
        reach = kernels.shape[-1] // 2
        # The transform wraps around, so one margin of zeros serves two opposite edges.
        self._margin = reach if mirrored else 0
        start = reach + self._margin
        self._shape = (fft.next_fast_len(start + size, real=True),) * 2
        self._inside = slice(start, start + size)
        self._spectra = fft.rfft2(kernels.astype(np.float32), self._shape)

    def __call__(self, image: Array) -> Array:
        """filters × size × size."""
        spectrum = fft.rfft2(np.pad(image.astype(np.float32), self._margin, "symmetric"), self._shape)
        maps = np.empty((len(self._spectra), *image.shape), np.float32)
        # A few filters at a time stay in the cache, and one axis at a time spares the margin's rows.
        for first in range(0, len(maps), _FILTERS_AT_ONCE):
            some = slice(first, first + _FILTERS_AT_ONCE)
            rows = fft.ifft(spectrum * self._spectra[some], axis=1, overwrite_x=True)[:, self._inside]
            maps[some] = fft.irfft(rows, self._shape[1])[..., self._inside]
        return maps


def gabor(width: int, angle: float, wavelength: float, sigma: float, aspect: float = 1.0) -> Array:
    """An even Gabor patch, width × width, on a disc, with zero mean and unit length.

    Lengths are in pixels. The wave runs at `angle` radians; `aspect` below 1 lengthens its crests.
    """
    y, x = np.indices((width, width)) - width // 2
    across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    envelope = np.exp(-(across**2 + (aspect * along) ** 2) / (2 * sigma**2))
    patch = envelope * np.cos(2 * np.pi * across / wavelength)
    disc = np.hypot(x, y) <= width / 2
    patch = (patch - patch[disc].mean()) * disc
    return patch / np.linalg.norm(patch)


def pool(maps: Array, grid: int) -> Array:
    """Means of … × size × size `maps` in grid × grid raised-cosine windows that overlap by half."""
    windows = _windows(maps.shape[-1], grid)
    return windows @ maps @ windows.T


@cache
def _windows(size: int, grid: int) -> Array:
    offsets = (np.arange(size) + 0.5) * grid / size - (np.arange(grid)[:, None] + 0.5)
    windows = np.cos(np.pi / 2 * offsets.clip(-1, 1)) ** 2
    return (windows / windows.sum(axis=1, keepdims=True)).astype(np.float32)


def standardize(image: Array) -> Array:
    """Zero mean and unit variance; a blank image becomes zeros."""
    centred = image.astype(np.float64) - image.mean(dtype=np.float64)
    return (centred / max(centred.std(), 1e-6)).astype(np.float32)
