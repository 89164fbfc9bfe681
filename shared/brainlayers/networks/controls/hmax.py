"""HMAX (Serre et al. 2007): Gabor filters (S1), local maxima (C1), patches (S2), global maxima (C2)."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter

from brainlayers.core.arrays import Array
from brainlayers.networks.controls.filters import FilterBank, gabor

PATCH_SIDES = (4, 8, 12, 16)
_N_ORIENTATIONS = 4
# Each band pools two neighbouring filter widths over windows that overlap by half.
_BANDS = tuple(((7 + 4 * band, 9 + 4 * band), 4 + band) for band in range(8))
_ASPECT = 0.3
_DARKEST = 0.02
# The squared distance per position at which a match falls to 1/e.
_TUNING = 0.01


def c1(image: Array) -> list[Array]:
    """For a square grey image of values 0 to 1: 8 scale bands, each orientations × side × side."""
    bands = []
    for widths, stride in _BANDS:
        strongest = np.maximum(*(_s1(image, width) for width in widths))
        bands.append(_local_maxima(_local_maxima(strongest, stride), stride))
    return bands


def draw_prototypes(images: Sequence[list[Array]], count: int, rng: np.random.Generator) -> list[Array]:
    """`count` patches of the `c1` of images, in the second band: patches × 4 × side × side for each side."""
    groups = []
    for side, share in zip(PATCH_SIDES, np.array_split(np.arange(count), len(PATCH_SIDES)), strict=True):
        bands = [images[index][1] for index in rng.integers(len(images), size=len(share))]
        corners = rng.integers(bands[0].shape[-1] - side + 1, size=(len(share), 2))
        groups.append(
            np.array(
                [band[:, y : y + side, x : x + side] for band, (y, x) in zip(bands, corners, strict=True)]
            )
        )
    return groups


def c2(bands: list[Array], prototypes: list[Array]) -> Array:
    """Each prototype's best match anywhere in the `c1` of one image, from 0 to 1."""
    matches = []
    for group in prototypes:
        patches = group.reshape(len(group), -1)
        windows = np.concatenate(
            [
                sliding_window_view(band, group.shape[1:]).reshape(-1, patches.shape[1])
                for band in bands
                if band.shape[-1] >= group.shape[-1]
            ]
        )
        lengths = np.einsum("ij,ij->i", windows, windows)[:, None]
        nearest = windows[(lengths - 2 * windows @ patches.T).argmin(axis=0)]
        matches.append(np.exp(-((nearest - patches) ** 2).sum(axis=1) / group.shape[-1] ** 2 / _TUNING))
    return np.concatenate(matches)


def _s1(image: Array, width: int) -> Array:
    """Each filter's rectified response, relative to the length of the image patch under it."""
    length = width * np.sqrt(np.maximum(uniform_filter(image**2, width), _DARKEST**2))
    return np.abs(_gabors(width, len(image))(image)) / length


@cache
def _gabors(width: int, size: int) -> FilterBank:
    sigma = 0.0036 * width**2 + 0.35 * width + 0.18
    angles = np.arange(_N_ORIENTATIONS) * np.pi / _N_ORIENTATIONS
    kernels = [gabor(width, angle, sigma / 0.8, sigma, _ASPECT) for angle in angles]
    return FilterBank(np.array(kernels), size, mirrored=True)


def _local_maxima(maps: Array, stride: int) -> Array:
    """Maxima over 2 × `stride` rows of channels × rows × columns, as channels × columns × windows."""
    n_steps = maps.shape[1] // stride
    steps = maps[:, : n_steps * stride].reshape(len(maps), n_steps, stride, -1).max(axis=2)
    return np.maximum(steps[:, :-1], steps[:, 1:]).swapaxes(1, 2)
