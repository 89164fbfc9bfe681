"""GLMdenoise against least squares refitted for each fold and count.

`python -m benchmarks.glmdenoise` fits a whole subject of the fMRI paper instead, with no peer.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from benchmarks.rows import Row, peak_gb, timed
from brainlayers.core.arrays import Array
from brainlayers.fmri.betas.glmdenoise import glmdenoise
from brainlayers.numerics.glm.design import nuisance_basis, project_out, response

TR, N_VOLUMES, N_IMAGES = 1.25, 384, 105
_PEER_COUNTS = (0, 10, 20)


@dataclass(frozen=True)
class SimulatedRun:
    """Made afresh whenever it is read, as a run on disk would be. Half its voxels follow the task."""

    design: Array
    betas: Array
    loadings: Array
    seed: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.design), self.loadings.shape[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        rng, shown = np.random.default_rng(self.seed), self.design.any(axis=0)
        series = 100 + rng.standard_normal(self.shape, np.float32)
        series += rng.standard_normal((len(series), len(self.loadings)), np.float32) @ self.loadings
        series[:, : self.betas.shape[1]] += self.design[:, shown] @ self.betas[shown]
        return series


def simulate(n_runs: int, n_run_types: int, n_voxels: int) -> list[SimulatedRun]:
    rng = np.random.default_rng(0)
    betas = 4 * rng.standard_normal((n_run_types * N_IMAGES, n_voxels // 2), np.float32)
    loadings = 0.5 * rng.standard_normal((5, n_voxels), np.float32)
    runs = []
    for number in range(n_runs):
        onsets = np.cumsum(rng.uniform(3, 5.4, N_IMAGES))
        design = np.zeros((N_VOLUMES, len(betas)), np.float32)
        images = number % n_run_types * N_IMAGES + rng.permutation(N_IMAGES)
        design[:, images] = response(TR * np.arange(N_VOLUMES), onsets, np.full(N_IMAGES, 1.25))
        runs.append(SimulatedRun(design, betas, loadings, seed=number + 1))
    return runs


def refitted_r2(runs: list[Array], designs: list[Array], components: list[Array]) -> Array:
    """Leave-one-run-out R² of detrended runs, with each fold's least squares as one pseudoinverse."""
    errors = np.zeros(runs[0].shape[1])
    for test in range(len(runs)):
        train = [number for number in range(len(runs)) if number != test]
        model = np.hstack(
            [np.vstack([designs[n] for n in train]), block_diag(*(components[n] for n in train))]
        )
        solvers = np.hsplit(np.linalg.pinv(model)[: designs[0].shape[1]], len(train))
        betas = sum(solver @ runs[n] for solver, n in zip(solvers, train, strict=True))
        residual = runs[test] - designs[test] @ betas
        errors += np.einsum("tv,tv->v", residual, residual)
    return 1 - errors / sum(np.einsum("tv,tv->v", run, run) for run in runs)


def measure(n_voxels: int = 50_000) -> Row:
    simulated = simulate(10, 1, n_voxels)
    runs, designs = [np.asarray(run) for run in simulated], [run.design for run in simulated]
    fit, seconds = timed(lambda: glmdenoise(runs, designs, TR))
    peak = peak_gb()

    drift = nuisance_basis(N_VOLUMES, TR)

    def prepare() -> list[Array]:
        for arrays in (runs, designs):
            arrays[:] = [project_out(drift, array - array.mean(axis=0)) for array in arrays]
        pools = (run[:, fit.noise_pool] / np.linalg.norm(run[:, fit.noise_pool], axis=0) for run in runs)
        return [np.linalg.svd(pool @ pool.T)[0] for pool in pools]

    vectors, preparing = timed(prepare)
    r2, fitting = timed(
        lambda: [refitted_r2(runs, designs, [u[:, :n] for u in vectors]) for n in _PEER_COUNTS]
    )
    error = np.abs(fit.r2[list(_PEER_COUNTS)] - r2).max()
    if not error < 1e-3:
        raise AssertionError(f"The cross-validated R² differs by {error}.")
    return Row(
        f"GLMdenoise: 10 runs × {N_VOLUMES} volumes × {N_IMAGES} images, {n_voxels:,} voxels",
        f"least squares in single precision, refitted for each fold, on {len(_PEER_COUNTS)} of 21 counts",
        seconds,
        preparing + fitting * len(fit.r2) / len(_PEER_COUNTS),
        f"cross-validated R² within {error:.0e}",
        peak,
    )


def whole_subject(n_voxels: int = 50_000) -> str:
    runs = simulate(90, 17, n_voxels)
    fit, seconds = timed(lambda: glmdenoise(runs, [run.design for run in runs], TR))
    planted = runs[0].betas[:, :1000]
    r = np.corrcoef(planted.ravel(), fit.betas[:, : planted.shape[1]].ravel())[0, 1]
    return (
        f"90 runs, {len(planted):,} images, {n_voxels:,} voxels: {seconds:.0f} s with the simulation, "
        f"{peak_gb():.1f} GB, {fit.n_components} components, r = {r:.2f} with the planted betas"
    )


if __name__ == "__main__":
    print(whole_subject())
