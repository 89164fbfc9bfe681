"""GLMdenoise (Kay et al. 2013): a GLM whose nuisance regressors come from voxels that ignore the task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.core.limits import require_memory
from brainlayers.core.progress import progress
from brainlayers.fmri.design import nuisance_basis, project_out
from brainlayers.fmri.normal_equations import ReducedRun, cross_validate, reduce_run, solve, with_components

NEEDS_REPEATS = "No stimulus is shown in two runs, and cross-validated denoising needs repeats."
N_BEST_VOXELS = 100
_NEAR_ENOUGH = 1.05
_NO_VARIANCE = 1e-6  # Of a component, relative to the first: rounding error in single precision.


@dataclass(frozen=True)
class Denoised:
    betas: Array
    """conditions × voxels, in percent of each voxel's mean; NaN for a condition that no run shows."""
    n_components: int
    noise_pool: Array
    """Whether each voxel is in it."""
    r2: Array
    """counts × voxels: the cross-validated R², as a fraction, with 0, 1, … components."""
    curve: Array
    """By count: its median over the voxels that follow the task, from which the count was chosen."""
    runs: list[ReducedRun]
    percent: Array
    """The factor from each voxel's signal to percent of its mean."""

    def run_betas(self, number: int, voxels: Array) -> tuple[Array, Array]:
        """The conditions of one run, and their betas in `voxels` from that run alone."""
        run = self.runs[number].of_voxels(voxels)
        betas = np.linalg.pinv(run.gram(self.n_components), hermitian=True) @ run.moments(self.n_components)
        return run.conditions, betas * self.percent[voxels]


def glmdenoise(
    runs: Sequence[ArrayLike],
    designs: Sequence[Array],
    tr: float | Sequence[float],
    max_components: int = 20,
    confounds: Sequence[Array] | None = None,
) -> Denoised:
    """Denoised betas from `runs` (each time × voxels) and convolved `designs` (each time × conditions).

    A design is zero in the columns of conditions that its run lacks. `tr` is in seconds, for all runs or for
    each. `confounds` (each time × regressors) are projected out with the drift. Runs are converted to arrays
    one at a time, so they may stay on disk.
    """
    n_voxels, n_conditions = _check_shapes(runs, designs), designs[0].shape[1]
    if max_components and not has_repeats(designs):
        raise InputError(f"{NEEDS_REPEATS} Set max_components to 0 for a plain GLM.")
    n_rows = sum(int(design.any(axis=0).sum()) + max_components for design in designs) + 3 * n_conditions
    require_memory(4 * n_rows * n_voxels, "GLMdenoise", "Use fewer runs or larger voxels.")
    bases = [
        nuisance_basis(len(designs[number]), seconds, confounds[number] if confounds else None)
        for number, seconds in enumerate(np.broadcast_to(tr, len(designs)))
    ]
    reduced, mean = reduce_runs(runs, designs, bases)

    r2 = cross_validate(reduced, n_conditions) if has_repeats(designs) else np.zeros((1, n_voxels))
    pool = (r2[0] < 0) & (mean > np.percentile(mean, 99) / 2)
    if most := min(max_components, int(pool.sum()), _spare_volumes(reduced, bases) // 2):
        for number in progress(range(len(runs)), "Finding noise components"):
            series, _ = _detrend(runs[number], bases[number])
            reduced[number] = with_components(reduced[number], series, _components(series[:, pool], most))
        r2 = cross_validate(reduced, n_conditions)
    curve = _median_curve(r2)
    gains = curve - curve[0]
    count = int(np.argmax(gains * _NEAR_ENOUGH >= gains.max()))
    percent = np.divide(100, np.abs(mean), out=np.zeros_like(mean), where=mean != 0).astype(np.float32)
    return Denoised(solve(reduced, n_conditions, count) * percent, count, pool, r2, curve, reduced, percent)


def has_repeats(designs: Sequence[Array]) -> bool:
    return bool((_runs_showing(designs) > 1).any())


def reduce_runs(
    runs: Sequence[ArrayLike], designs: Sequence[Array], bases: Sequence[Array]
) -> tuple[list[ReducedRun], Array]:
    """The runs without their nuisance `bases`, and each voxel's mean."""
    repeated = _runs_showing(designs) > 1
    reduced, means = [], []
    for run, design, basis in zip(runs, designs, bases, strict=True):
        series, mean = _detrend(run, basis)
        shown = design.any(axis=0)
        unrepeated = np.flatnonzero(shown & ~repeated)
        conditions = np.concatenate([unrepeated, np.flatnonzero(shown & repeated)])
        columns = project_out(basis, design[:, conditions].astype(float))
        reduced.append(reduce_run(series, columns, conditions, len(unrepeated)))
        means.append(mean)
    return reduced, np.average(means, axis=0, weights=[len(design) for design in designs])


def _check_shapes(runs: Sequence[ArrayLike], designs: Sequence[Array]) -> int:
    """The number of voxels."""
    if not len(runs) == len(designs) > 0:
        raise InputError(f"There are {len(runs)} runs and {len(designs)} designs. Give one design a run.")
    voxels, conditions = np.shape(runs[0])[-1], designs[0].shape[-1]
    for number, (run, design) in enumerate(zip(runs, designs, strict=True)):
        if (np.shape(run), design.shape) != ((len(design), voxels), (len(design), conditions)):
            raise InputError(
                f"Run {number} has shape {np.shape(run)} and its design {design.shape}, but they should be "
                f"time × {voxels} voxels and time × {conditions} conditions."
            )
    return voxels


def _runs_showing(designs: Sequence[Array]) -> Array:
    return np.sum([design.any(axis=0) for design in designs], axis=0)


def _detrend(run: ArrayLike, basis: Array) -> tuple[Array, Array]:
    series = np.asarray(run, dtype=np.float32)
    mean = series.mean(axis=0, dtype=float)
    if not np.isfinite(mean).all():
        raise InputError(f"{np.sum(~np.isfinite(mean))} voxels hold NaN or infinity. Leave them out.")
    # Removing the large mean first saves single precision for the signal.
    return project_out(basis, series - mean.astype(np.float32)), mean


def _spare_volumes(runs: Sequence[ReducedRun], bases: Sequence[Array]) -> int:
    spare = (
        len(basis) - basis.shape[1] - len(run.conditions) for run, basis in zip(runs, bases, strict=True)
    )
    return max(min(spare), 0)


def _components(pool: Array, count: int) -> Array:
    """time × count: the first left singular vectors of unit-length series, and zeros past their rank."""
    lengths = np.linalg.norm(pool, axis=0)
    unit = pool / np.where(lengths > 0, lengths, 1)
    variances, vectors = np.linalg.eigh((unit @ unit.T).astype(float))
    return (vectors * (variances > _NO_VARIANCE * variances[-1]))[:, ::-1][:, :count]


def _median_curve(r2: Array) -> Array:
    best = r2.max(axis=0)
    voxels = best > 0 if (best > 0).any() else np.argsort(best)[-N_BEST_VOXELS:]
    return np.median(r2[:, voxels], axis=1)
