"""A sphere around each voxel of a grid, and its RDM."""

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.fmri.grid import Grid
from brainlayers.numerics.rdms.distances import pair_objects

# NIfTI keeps its affine in single precision, which must not decide about a voxel right on the surface.
_TOLERANCE = 1e-5
_FLAT = 1e-12


class Spheres:
    """Voxels are numbered as in `grid`. Distances follow its affine, so voxels may have any shape."""

    def __init__(self, grid: Grid, radius_mm: float) -> None:
        axes, radius = grid.affine[:3, :3], radius_mm * (1 + _TOLERANCE)
        extent = radius * np.linalg.norm(np.linalg.inv(axes), axis=1)
        reach = np.minimum(extent, np.array(grid.mask.shape) - 1).astype(int)
        box = np.argwhere(np.ones(2 * reach + 1)) - reach
        numbers: Array = np.full(grid.mask.shape, -1, np.int32)
        numbers[grid.mask] = np.arange(grid.mask.sum())
        # With a border, a step is the same difference of flat indices everywhere.
        numbers = np.pad(numbers, [(width, width) for width in reach], constant_values=-1)
        rows, columns = numbers.shape[1:]
        self._steps = box[np.linalg.norm(box @ axes.T, axis=1) <= radius] @ [rows * columns, columns, 1]
        self._numbers = numbers.ravel()
        self._places = np.flatnonzero(self._numbers >= 0)
        self.full_size = len(self._steps)
        self.sizes = np.zeros(len(self._places), int)
        """How many voxels each voxel's sphere holds."""
        for step in self._steps:
            self.sizes += self._numbers[self._places + step] >= 0

    def rdms(self, patterns: Array, centres: Array) -> Array:
        """centres × pairs of 1 − Pearson's r, from voxels × objects. NaN where a pattern is constant."""
        members = self._numbers[self._places[centres, None] + self._steps]
        inside = (members >= 0)[..., None]
        values = patterns[members] * inside
        lengths = np.einsum("cvo,cvo->co", values, values)[:, None]
        values -= values.sum(axis=1, keepdims=True) / self.sizes[centres, None, None]
        values *= inside
        variation = np.einsum("cvo,cvo->co", values, values)[:, None]
        values /= np.sqrt(np.where(variation > _FLAT * lengths, variation, np.nan))
        first, second = pair_objects(patterns.shape[1])
        products = (values.mT @ values).reshape(len(centres), -1)
        return 1 - products.take(first * patterns.shape[1] + second, axis=1)
