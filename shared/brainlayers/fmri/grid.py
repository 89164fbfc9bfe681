"""The voxel grid that a subject's data share, and operations on the voxels of a mask."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.ndimage import binary_fill_holes, gaussian_filter

from brainlayers.core.arrays import Array

_FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


@dataclass(frozen=True)
class Grid:
    mask: Array
    """3-D. Arrays with a voxel axis list its true voxels in C order."""
    affine: Array
    space_code: int = 1
    """NIfTI's sform code: 1 for the scanner, 2 for an anatomy, 3 and above for a template."""
    space: str = "native"
    """As fMRIPrep names it, such as `T1w`."""

    def volume(self, values: Array, outside: float = np.nan) -> Array:
        volume = np.full(self.mask.shape, outside, np.float32)
        volume[self.mask] = values
        return volume

    def save(self, values: Array, path: Path) -> None:
        """One value a voxel as NIfTI. Outside the mask, maps are NaN and boolean masks 0."""
        volume = self.volume(values, 0).astype(np.uint8) if values.dtype == bool else self.volume(values)
        image = nib.Nifti1Image(volume, self.affine)
        image.set_sform(self.affine, self.space_code)
        image.header.set_xyzt_units("mm")
        image.to_filename(path)

    def points(self, affine: Array) -> Array:
        """voxels × 3: where the voxels lie in the indices of another image, which has this `affine`."""
        return transformed(np.linalg.inv(affine) @ self.affine, np.argwhere(self.mask))

    def smooth(self, series: Array, fwhm: float) -> Array:
        """Gaussian smoothing of time × voxels, in mm, that ignores NaN and all outside the mask."""
        if fwhm == 0:
            return series
        sigma = fwhm / _FWHM_PER_SIGMA / nib.affines.voxel_sizes(self.affine)
        known: Array = ~np.isnan(series.sum(axis=0))

        def blur(values: Array) -> Array:
            volume = self.volume(np.where(known, values, 0), outside=0)
            return gaussian_filter(volume, sigma, mode="constant")[self.mask]

        return np.array([blur(values) for values in series]) / np.where(known, blur(known), np.nan)


def transformed(matrix: Array, points: Array) -> Array:
    """`points` (n × 3) moved by a 4 × 4 `matrix`."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def nearest(volume: Array, points: Array) -> Array:
    """The values of the voxels that hold `points` (n × 3), and zero outside the volume."""
    indices = np.floor(points + 0.5).astype(int)
    inside = ((indices >= 0) & (indices < volume.shape)).all(axis=1)
    values = np.zeros(len(points), volume.dtype)
    values[inside] = volume[tuple(indices[inside].T)]
    return values


def brain_mask(mean: Array, threshold: float) -> Array:
    """The voxels above a share of the image's 99th percentile, and those that they enclose."""
    bright = mean > threshold * np.percentile(mean, 99)
    return binary_fill_holes(bright.squeeze()).reshape(mean.shape)
