"""The two passes over a run's time series that GLMdenoise needs, a few voxels at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.numerics.glm.design import project_out
from brainlayers.numerics.glm.normal_equations import ReducedRun, squares, voxel_blocks
from brainlayers.runtime.run_threads import for_each_run

_NO_VARIANCE = 1e-6  # Of a component, relative to the first: rounding error in single precision.
_POOL_BLOCK = 2048
_READING_BYTES = 12  # For each value of a run that comes from disk.


def runs_showing(designs: Sequence[Array]) -> Array:
    """By condition, how many runs show it."""
    return np.sum([design.any(axis=0) for design in designs], axis=0)


def reduce_runs(
    runs: Sequence[ArrayLike], designs: Sequence[Array], bases: Sequence[Array]
) -> tuple[list[ReducedRun], Array]:
    """The runs without their nuisance `bases`, and each voxel's mean."""
    repeated = runs_showing(designs) > 1
    results = for_each_run(
        lambda n: _reduce(np.asarray(runs[n], dtype=np.float32), designs[n], bases[n], repeated),
        len(runs),
        reading_bytes(runs),
        "Fitting each run",
    )
    mean = np.average([mean for _, mean in results], axis=0, weights=[len(design) for design in designs])
    return [reduced for reduced, _ in results], mean


def add_components(
    reduced: Sequence[ReducedRun], runs: Sequence[ArrayLike], bases: Sequence[Array], pool: Array, count: int
) -> list[ReducedRun]:
    """With the first left singular vectors of the `pool`'s unit-length series, and zeros past their rank."""

    def add(number: int) -> ReducedRun:
        series = np.asarray(runs[number], dtype=np.float32)
        vectors = _components(series, reduced[number].energy, bases[number], pool, count)
        noise = vectors.T.astype(np.float32) @ series
        return replace(reduced[number], overlap=reduced[number].basis.T @ vectors, noise=noise)

    return for_each_run(add, len(runs), reading_bytes(runs), "Finding noise components")


def reading_bytes(runs: Sequence[ArrayLike]) -> float:
    """The memory that reading one of `runs` takes."""
    return _READING_BYTES * max(float(np.prod(np.shape(run))) for run in runs)


def _reduce(series: Array, design: Array, nuisance: Array, repeated: Array) -> tuple[ReducedRun, Array]:
    shown = design.any(axis=0)
    unrepeated = np.flatnonzero(shown & ~repeated)
    conditions = np.concatenate([unrepeated, np.flatnonzero(shown & repeated)])
    basis, factor = np.linalg.qr(project_out(nuisance, design[:, conditions].astype(float)))
    axes = np.vstack([basis.T, nuisance.T, np.full(len(series), 1 / len(series))], dtype=np.float32)
    n_voxels, level = series.shape[1], _level(series)
    coordinates, energy = np.empty((len(axes), n_voxels), np.float32), np.empty(n_voxels, np.float32)
    with np.errstate(invalid="ignore"):
        for voxels in voxel_blocks(n_voxels):
            block = series[:, voxels] - level[voxels]
            np.matmul(axes, block, out=coordinates[:, voxels])
            energy[voxels] = squares(block)
        mean = level.astype(float) + coordinates[-1]
    if not np.isfinite(mean).all():
        raise InputError(f"{np.sum(~np.isfinite(mean))} voxels hold NaN or infinity. Leave them out.")
    data, drift = np.vsplit(coordinates[:-1], [basis.shape[1]])
    energy -= squares(drift)
    return ReducedRun(
        conditions, len(unrepeated), basis, factor, data, energy, basis.T[:, :0], data[:0]
    ), mean


def _level(series: Array) -> Array:
    """Near each voxel's mean. Taking it off saves single precision for the signal."""
    return series[len(series) // 2]


def _components(series: Array, energy: Array, nuisance: Array, pool: Array, count: int) -> Array:
    """time × count."""
    members, level = np.flatnonzero(pool & (energy > 0)), _level(series)
    covariance = np.zeros((len(series), len(series)))
    for part in voxel_blocks(len(members), _POOL_BLOCK):
        noise = series.take(voxels := members[part], axis=1)
        noise -= level[voxels]
        noise *= energy[voxels] ** -0.5
        covariance += noise @ noise.T
    covariance = project_out(nuisance, project_out(nuisance, covariance).T)
    variances, vectors = np.linalg.eigh(covariance)
    vectors = (vectors * (variances > _NO_VARIANCE * variances[-1]))[:, ::-1][:, :count]
    # Components that are exactly free of drift can be applied to the series as they are.
    return project_out(nuisance, vectors)
