"""A GLM over many runs, solved from a few numbers per run and voxel.

Each run is reduced once to its coordinates on its own design and noise components. Leaving out a run, or
adding a component, is then a small update of the normal equations, and the time series are not read again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError

_BLOCK = 2048  # Voxels at a time, so that a fold's products stay in the processor's cache.
_RIDGE = 1e-8  # Keeps a fold solvable when its other runs confound two conditions.
_COLLINEAR = 1e-9


@dataclass(frozen=True)
class ReducedRun:
    """A run with data Y, design X = Q R and orthonormal noise components U, all free of drift."""

    conditions: Array
    """The conditions of R's columns. Those that no other run shows come first."""
    n_unrepeated: int
    basis: Array
    """Q, time × coordinates."""
    factor: Array
    """R, coordinates × conditions."""
    data: Array
    """Q'Y, coordinates × voxels."""
    energy: Array
    """Each voxel's sum of squares."""
    overlap: Array
    """Q'U, coordinates × components."""
    noise: Array
    """U'Y, components × voxels."""

    def gram(self, count: int) -> Array:
        """X'X, once the first `count` components are projected out."""
        shared = self.factor.T @ self.overlap[:, :count]
        return self.factor.T @ self.factor - shared @ shared.T

    def moments(self, count: int) -> Array:
        """X'Y, likewise."""
        return self.factor.T @ (self.data - self.overlap[:, :count] @ self.noise[:count])

    def of_voxels(self, voxels: Array) -> "ReducedRun":
        return replace(
            self, data=self.data[:, voxels], energy=self.energy[voxels], noise=self.noise[:, voxels]
        )


def reduce_run(series: Array, design: Array, conditions: Array, n_unrepeated: int) -> ReducedRun:
    """From time × voxels and time × `conditions`, with no noise components yet."""
    basis, factor = np.linalg.qr(design)
    data = basis.T.astype(series.dtype) @ series
    energy = np.einsum("tv,tv->v", series, series)
    return ReducedRun(
        conditions, n_unrepeated, basis, factor, data, energy, basis.T[:, :0], series[:0].copy()
    )


def with_components(run: ReducedRun, series: Array, components: Array) -> ReducedRun:
    return replace(run, overlap=run.basis.T @ components, noise=components.T.astype(series.dtype) @ series)


def solve(runs: Sequence[ReducedRun], n_conditions: int, count: int) -> Array:
    """Betas, conditions × voxels, with `count` components in each run; NaN for a condition never shown."""
    shown = np.unique(np.concatenate([run.conditions for run in runs]))
    gram = _pooled_gram(runs, n_conditions, count)[np.ix_(shown, shown)]
    spectrum = np.linalg.eigvalsh(gram)
    if spectrum[0] < _COLLINEAR * spectrum[-1]:
        raise InputError(
            "The events cannot tell the stimuli apart: some always occur together, or a run has more stimuli "
            "than volumes. Give stimuli that occur together one name."
        )
    betas = np.zeros((n_conditions, len(runs[0].energy)), np.float32)
    for run in runs:
        betas[run.conditions] += run.moments(count)
    betas[shown] = np.linalg.inv(gram).astype(np.float32) @ betas[shown]
    betas[np.setdiff1d(np.arange(n_conditions), shown)] = np.nan
    return betas


def cross_validate(runs: Sequence[ReducedRun], n_conditions: int) -> Array:
    """Leave-one-run-out R², counts × voxels, for 0, 1, … components in the fit and none in the prediction.

    It is pooled over runs and relative to zero. A constant voxel scores 0.
    """
    runs = [_repeated_part(run) for run in runs if len(run.conditions) > run.n_unrepeated]
    n_counts, n_voxels = len(runs[0].noise) + 1, len(runs[0].energy)
    inverses, folds = zip(*(_fold_operators(runs, n_conditions, n) for n in range(n_counts)), strict=True)
    # What each component of each run takes out of the pooled X'Y: components × conditions × runs.
    loadings = np.zeros((n_counts - 1, n_conditions, len(runs)), np.float32)
    for number, run in enumerate(runs):
        loadings[:, run.conditions, number] = run.overlap.T @ run.factor

    explained = np.empty((n_counts, n_voxels))
    for start in range(0, n_voxels, _BLOCK):
        block = slice(start, start + _BLOCK)
        explained[:, block] = _explained(runs, block, inverses, folds, loadings)
    energy = np.sum([run.energy for run in runs], axis=0, dtype=float)
    return np.divide(explained, energy, out=np.zeros_like(explained), where=energy > 0)


def _repeated_part(run: ReducedRun) -> ReducedRun:
    """The run with its unrepeated conditions projected out, since no other run can predict them."""
    n = run.n_unrepeated
    if n == 0:
        return run
    own = run.overlap[:n]
    # A triangular factor makes the components orthonormal again and keeps their order.
    whiten = np.linalg.inv(np.linalg.cholesky(np.eye(own.shape[1]) - own.T @ own))
    noise = (whiten @ (run.noise - own.T @ run.data[:n])).astype(np.float32)
    energy = run.energy - np.einsum("kv,kv->v", run.data[:n], run.data[:n])
    overlap = run.overlap[n:] @ whiten.T
    return ReducedRun(
        run.conditions[n:], 0, run.basis[:, n:], run.factor[n:, n:], run.data[n:], energy, overlap, noise
    )


def _pooled_gram(runs: Sequence[ReducedRun], n_conditions: int, count: int) -> Array:
    gram = np.zeros((n_conditions, n_conditions))
    for run in runs:
        gram[np.ix_(run.conditions, run.conditions)] += run.gram(count)
    return gram


def _fold_operators(runs: Sequence[ReducedRun], n_conditions: int, count: int) -> tuple[Array, list[Array]]:
    """The inverse H of the pooled X'X, and for each run the matrix that gives its held-out residual.

    With b the betas of all runs, those without a run are (I − H X'X)⁻¹ (b − H X'Y) on that run's conditions,
    by Woodbury's identity. The matrix acts on the stack of b, Q'Y and U'Y.
    """
    gram = _pooled_gram(runs, n_conditions, count)
    inverse = np.linalg.inv(gram + _RIDGE * gram.diagonal().max() * np.eye(n_conditions))
    folds = []
    for run in runs:
        local = inverse[np.ix_(run.conditions, run.conditions)]
        predict = run.factor @ np.linalg.inv(np.eye(len(local)) - local @ run.gram(count))
        own = predict @ local @ run.factor.T
        parts = [-predict, np.eye(len(own)) + own, -own @ run.overlap[:, :count]]
        folds.append(np.hstack(parts, dtype=np.float32))
    return inverse.astype(np.float32), folds


def _explained(
    runs: Sequence[ReducedRun],
    block: slice,
    inverses: Sequence[Array],
    folds: Sequence[list[Array]],
    loadings: Array,
) -> Array:
    """counts × voxels of `block`: by how much the predictions lower the held-out sum of squares."""
    noise = np.stack([run.noise[:, block] for run in runs], axis=1)
    moments = np.zeros((loadings.shape[1], noise.shape[2]), np.float32)
    explained = np.zeros((len(inverses), noise.shape[2]))
    stacks = []
    for run in runs:
        data = run.data[:, block]
        moments[run.conditions] += run.factor.T.astype(np.float32) @ data
        explained += np.einsum("kv,kv->v", data, data)
        stacks.append(np.vstack([moments[run.conditions], data, run.noise[:, block]]))
    for count, inverse in enumerate(inverses):
        if count:
            moments -= loadings[count - 1] @ noise[count - 1]
        betas = inverse @ moments
        for run, stack, fold in zip(runs, stacks, folds[count], strict=True):
            np.take(betas, run.conditions, axis=0, out=stack[: len(run.conditions)], mode="clip")
            residual = fold @ stack[: fold.shape[1]]
            explained[count] -= np.einsum("kv,kv->v", residual, residual)
    return explained
