"""Rigid motion by robust Gauss-Newton steps on image intensities (Nestares and Heeger 2000).

A pose is the 4 × 4 matrix that takes a world position in the reference to where that tissue lies in a volume.
Each step moves the reference, so its gradients are computed once, and a step costs one interpolation.
"""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.quaternions import quat2mat
from numba import njit
from scipy.ndimage import center_of_mass
from scipy.spatial.transform import Rotation

from brainlayers.core.arrays import Array
from brainlayers.fmri.grid import transformed
from brainlayers.fmri.preprocess.spline import blurred, evaluate, interpolate, pad

HEAD_RADIUS = 50.0
_MIN_SLICES = 5  # Along a thinner axis, motion cannot be told from what enters the slab.
_MAX_STEPS = 50
_OUTLIER = 3.0  # Residuals of this many times their median count half.
_RIDGE = 1e-12
_REFERENCE_VOLUMES = 20


@dataclass(frozen=True)
class _Scale:
    width: float
    """Of a Gaussian, in the reference's voxels."""
    detail: bool
    """Whether to compare what the Gaussian removes, and not what it leaves."""
    n_points: int
    settled_mm: float


# Blurred images find large moves. Fine detail has the last word, because drift, activation and the coil's
# shading are smooth, and would pass for motion.
_SCALES = (_Scale(2.5, False, 3000, 0.05), _Scale(0.8, False, 1000, 0.2), _Scale(0.7, True, 10_000, 0.01))


class Aligner:
    """Finds the poses of volumes, given a 3-D `reference` and its `affine`."""

    def __init__(self, reference: Array, affine: Array) -> None:
        self._coarse, self._middle, self._fine = (_Level(reference, affine, scale) for scale in _SCALES)

    def poses(self, volumes: Array, affine: Array) -> Array:
        """time × 4 × 4, from time × x × y × z."""
        pose = self._coarse.refine(volumes[0], affine, self._coarse.match_centres(volumes[0], affine))
        poses = []
        for volume in volumes:
            pose = self._fine.refine(volume, affine, self._middle.refine(volume, affine, pose))
            poses.append(pose)
        return np.array(poses)

    def correlation(self, volume: Array, affine: Array, pose: Array) -> float:
        """How well a volume in this pose matches the reference."""
        return self._middle.correlation(volume, affine, pose)


def steady_reference(volumes: Array, affine: Array) -> Array:
    """The first of `volumes`, with less noise: the mean of the early ones, aligned to it."""
    early = volumes[:_REFERENCE_VOLUMES]
    poses = Aligner(early[0], affine).poses(early, affine)
    positions = transformed(affine, np.argwhere(np.ones(early.shape[1:])))
    return resample(early, affine, poses, positions).mean(axis=0).reshape(early.shape[1:])


def resample(volumes: Array, affine: Array, poses: Array, positions: Array) -> Array:
    """time × points: the signal of the tissue that lies at world `positions` (n × 3) in the reference."""
    series = np.empty((len(volumes), len(positions)), np.float32)
    points = positions.T.copy()
    for time, matrix in enumerate(np.linalg.inv(affine) @ poses):
        series[time] = interpolate(volumes[time], matrix, points)
    return series


def grid_centre(shape: tuple[int, ...], affine: Array) -> Array:
    return transformed(affine, (np.array(shape) - 1) / 2)


def motion_parameters(poses: Array, centre: Array) -> Array:
    """time × 6: shifts of `centre` in mm, then turns about it in degrees, each along x, y and z."""
    turns = poses[:, :3, :3]
    shifts = turns @ centre + poses[:, :3, 3] - centre
    return np.hstack([shifts, Rotation.from_matrix(turns).as_euler("xyz", degrees=True)])


def framewise_displacement(parameters: Array) -> Array:
    """The mm moved since the volume before (Power et al. 2012); NaN for the first."""
    steps = np.abs(np.diff(parameters, axis=0, prepend=np.nan))
    return steps[:, :3].sum(axis=1) + HEAD_RADIUS * np.radians(steps[:, 3:]).sum(axis=1)


class _Level:
    """The reference at one scale, sampled where its gradient is steepest."""

    def __init__(self, reference: Array, affine: Array, scale: _Scale) -> None:
        self._scale, self._width_mm = scale, scale.width * voxel_sizes(affine).mean()
        self._centre = grid_centre(reference.shape, affine)
        self._mass = transformed(affine, np.array(center_of_mass(reference)))
        self._freedoms = _freedoms(reference.shape, affine)
        image = self._filtered(reference, affine)
        points, still = np.indices(reference.shape, float).reshape(3, -1), np.eye(4)
        slopes = [
            evaluate(image, still, points + step) - evaluate(image, still, points - step)
            for step in np.eye(3)[..., None] / 20
        ]
        gradients = 10 * np.transpose(slopes) @ np.linalg.inv(affine[:3, :3])
        weights = _away_from_edges(reference.shape, still, points, np.ones(reference.size))
        steepness = weights * np.linalg.norm(gradients, axis=1)
        chosen = np.sort(np.argsort(-steepness, kind="stable")[: min(scale.n_points, reference.size // 2)])

        positions = transformed(affine, points.T[chosen])
        self._weights, self._positions = weights[chosen], positions.T.copy()
        turning = np.cross(positions - self._centre, gradients[chosen])
        jacobian = np.hstack([gradients[chosen], turning]) @ self._freedoms
        # The last two rows absorb a change of contrast and of brightness.
        rows = [*jacobian.T, evaluate(image, still, points)[chosen], np.ones(len(chosen))]
        self._model = np.array(rows)

    def match_centres(self, volume: Array, affine: Array) -> Array:
        """A first pose: the shift between the centres of mass, as far as it is free."""
        offset = transformed(affine, np.array(center_of_mass(volume))) - self._mass
        return self._move(self._freedoms[:3].T @ offset)

    def refine(self, volume: Array, affine: Array, pose: Array) -> Array:
        """The best pose near `pose`."""
        image, to_voxels = self._filtered(volume, affine), np.linalg.inv(affine)
        trust = np.ones(len(self._weights))
        for _ in range(_MAX_STEPS):
            matrix = to_voxels @ pose
            values = evaluate(image, matrix, self._positions)
            seen = _away_from_edges(volume.shape, matrix, self._positions, self._weights)
            fit = np.linalg.solve(*_normal_equations(self._model, values, seen * trust))
            if not fit[-2] > 0:
                break
            step = fit[:-2] / fit[-2]
            # Far from the answer the fitted contrast is too low, and a whole step would overshoot.
            step /= max(1, np.linalg.norm(step) / self._width_mm)
            pose = pose @ self._move(-step)
            if np.abs(step).max() < self._scale.settled_mm:
                break
            errors = np.abs(values - fit @ self._model)
            trust = 1 / (1 + (errors / (_OUTLIER * _median(errors[seen > 0]) + 1e-12)) ** 2)
        return pose

    def correlation(self, volume: Array, affine: Array, pose: Array) -> float:
        matrix = np.linalg.inv(affine) @ pose
        seen = _away_from_edges(volume.shape, matrix, self._positions, np.ones_like(self._weights)) > 0
        values = evaluate(self._filtered(volume, affine), matrix, self._positions)
        return float(np.corrcoef(values[seen], self._model[-2, seen])[0, 1])

    def _filtered(self, volume: Array, affine: Array) -> Array:
        smooth = blurred(volume, self._width_mm / voxel_sizes(affine))
        return pad(volume) - smooth if self._scale.detail else smooth

    def _move(self, step: Array) -> Array:
        shift, turn = (self._freedoms @ step).reshape(2, 3)
        move = np.eye(4)
        move[:3, :3] = quat2mat([1, *turn / 2])
        move[:3, 3] = shift + self._centre - move[:3, :3] @ self._centre
        return move


def _freedoms(shape: tuple[int, ...], affine: Array) -> Array:
    """6 × n: the shifts and turns that the grid can show, each scaled to move the head by 1 mm."""
    axes = np.linalg.qr(affine[:3, :3])[0].T
    thick = np.array(shape) >= _MIN_SLICES
    shifts = [np.r_[axes[axis], 0, 0, 0] for axis in range(3) if thick[axis]]
    turns = [np.r_[0, 0, 0, axes[axis] / HEAD_RADIUS] for axis in range(3) if np.delete(thick, axis).all()]
    return np.reshape(shifts + turns, (-1, 6)).T


def _median(values: Array) -> float:
    """The upper one, in a fraction of the time of NumPy's."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


@njit(cache=True, fastmath=True, nogil=True)
def _normal_equations(model: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    """Of the weighted fit of `values` by the rows of `model`. BLAS is slow with so few rows."""
    gram, moments = np.empty((len(model), len(model))), np.empty(len(model))
    for a in range(len(model)):
        moment = 0.0
        for n in range(len(values)):
            moment += weights[n] * model[a, n] * values[n]
        moments[a] = moment
        for b in range(a + 1):
            product = 0.0
            for n in range(len(values)):
                product += weights[n] * model[a, n] * model[b, n]
            gram[a, b] = gram[b, a] = product
        # A featureless image, or one out of view, then gives no step and not a singular matrix.
        gram[a, a] += _RIDGE * (1 + gram[a, a])
    return gram, moments


@njit(cache=True, fastmath=True, nogil=True)
def _away_from_edges(shape: tuple[int, ...], matrix: Array, points: Array, weights: Array) -> Array:
    """The `weights` of moved `points` (3 × n), faded out at the faces, where blurring has invented tissue."""
    faded = np.empty(len(weights))
    faded[:] = 1
    for axis in range(3):
        if shape[axis] >= _MIN_SLICES:
            a, b, c, shift = matrix[axis, 0], matrix[axis, 1], matrix[axis, 2], matrix[axis, 3]
            last = shape[axis] - 1
            for n in range(len(faded)):
                position = a * points[0, n] + b * points[1, n] + c * points[2, n] + shift
                faded[n] = max(min(faded[n], min(position, last - position) - 0.5), 0.0)
    for n in range(len(faded)):
        faded[n] *= weights[n]
    return faded
