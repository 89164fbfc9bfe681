"""Leave-one-run-out prediction at every number of noise components, with no fold ever refitted.

Let H be the inverse of X'X over all runs, and b their betas. One more component in each run takes A A' from
X'X and A c from X'Y, where A (conditions × runs) is how the new components overlap the designs, and c (runs ×
voxels) how they overlap the data. By Woodbury's identity, b then moves by H A (I − A'H A)⁻¹ (A'b − c).

The same holds for the fit that leaves a run out. Its A'b differs from that of the full fit by a linear
function of its error on that run, so a fold need keep nothing but this error, and a count costs it two thin
matrix products. They grow with the number of runs, so runs that share no conditions are taken apart. Thin
products are slow, so a few counts are composed into one: the error's sum of squares between them follows from
|e + C z|² − |e|² = z'C'(2e + C z), without the error itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from brainlayers.core.arrays import Array
from brainlayers.numerics.glm.normal_equations import Group, ReducedRun, linked_groups, squares, voxel_blocks
from brainlayers.runtime.threads import in_threads

_STRIDE_ROWS = 20  # Counts × runs to compose. More would cost more arithmetic than they gain in speed.
_RIDGE = 1e-7  # Keeps a fold solvable when its other runs confound two conditions.


@dataclass(frozen=True)
class _Step:
    """The matrices that add one component to every run."""

    loadings: Array
    """A', runs × conditions."""
    gain: Array
    """H A (I − A'H A)⁻¹."""
    folds: list[tuple[Array, Array]]
    """By fold: from its state to how its A'b differs, and from its A'b − c to its error's change."""


@dataclass(frozen=True)
class _Stride:
    """The matrices that take one fold over a few counts."""

    counts: slice
    reading: Array
    """From its state and the full fit's A'b − c: its z at each count, then C'(2e + C z) but for the last."""
    change: Array
    """C, from those z to its error's change."""


def cross_validate(runs: Sequence[ReducedRun]) -> Array:
    """R², counts × voxels, for 0, 1, … components in the fit and none in the prediction.

    It is pooled over the runs that repeat something, and relative to zero. A constant voxel scores 0.
    """
    runs = [run.repeated_part() for run in runs if len(run.conditions) > run.n_unrepeated]
    energy = np.sum([run.energy for run in runs], axis=0, dtype=float)
    # On hundreds of small matrices, BLAS's own threads spend their time waiting for each other.
    with threadpool_limits(1, "blas"):
        groups = [_Folds(group) for group in linked_groups(runs)]
    explained = np.hstack(
        in_threads(
            lambda voxels: np.sum([folds.explained(voxels) for folds in groups], axis=0),
            voxel_blocks(len(energy)),
        )
    )
    return np.divide(explained, energy, out=np.zeros_like(explained), where=energy > 0)


class _Folds:
    """All that the folds of one group need and that does not depend on the voxel."""

    def __init__(self, group: Group) -> None:
        gram = group.gram(0)
        inverse = np.linalg.inv(gram + _RIDGE * gram.diagonal().max() * np.eye(len(gram)))
        self._group, self._solver = group, inverse.astype(np.float32)
        self._predictors = [_predictor(run, inverse) for run in group.runs]
        self._steps = _steps(group.runs, inverse)
        length = max(1, _STRIDE_ROWS // len(group.runs))
        self._strides = [
            [
                _stride(self._steps, fold, slice(first, first + length))
                for first in range(0, len(self._steps), length)
            ]
            for fold in range(len(group.runs))
        ]

    def explained(self, voxels: slice) -> Array:
        """counts × voxels: by how much the predictions lower the sum of squares of the left-out runs."""
        runs = [run.of_voxels(voxels) for run in self._group.runs]
        own = [run.moments(0) for run in runs]
        moments = self._group.pooled(own)
        gaps = self._gaps(moments, np.stack([run.noise for run in runs], axis=1))
        explained = np.zeros((len(gaps) + 1, moments.shape[1]))
        for number, run in enumerate(runs):
            others = moments.copy()
            others[run.rows] -= own[number]
            error = run.data - self._predictors[number] @ others
            explained += squares(run.data) - _errors(run, error, gaps, self._strides[number])
        return explained

    def _gaps(self, moments: Array, noise: Array) -> Array:
        """A'b − c of the full fit, like `noise` counts × runs × voxels, from X'Y without components."""
        gaps = -noise
        if self._steps:
            betas = self._solver @ moments
            for step, gap in zip(self._steps, gaps, strict=True):
                gap += step.loadings @ betas
                betas += step.gain @ gap
        return gaps


def _errors(run: ReducedRun, error: Array, gaps: Array, strides: list[_Stride]) -> Array:
    """counts × voxels: the sum of squares of a fold's `error` without components, then with each count."""
    errors = np.empty((len(gaps) + 1, error.shape[1]), np.float32)
    errors[0] = squares(error)
    if not strides:
        return errors
    # A fold's state is its error, above the part of U'Y that lies outside the design.
    outside = run.noise - run.overlap.T.astype(np.float32) @ run.data
    inputs = np.vstack([error, outside, *gaps[strides[0].counts]])
    error, n_state = inputs[: len(error)], len(error) + len(outside)
    for stride in strides:
        reached, given = errors[stride.counts.start :], gaps[stride.counts]
        length, n_runs, n_voxels = given.shape
        inputs[n_state : n_state + length * n_runs] = given.reshape(-1, n_voxels)
        read = (stride.reading @ inputs[: n_state + length * n_runs]).reshape(-1, n_runs, n_voxels)
        for count in range(length - 1):
            reached[count + 1] = reached[count] + np.einsum("rv,rv->v", read[count], read[length + count])
        error += stride.change @ read[:length].reshape(-1, n_voxels)
        reached[length] = squares(error)
    return errors


def _predictor(run: ReducedRun, inverse: Array) -> Array:
    """From the other runs' X'Y to their prediction of `run`."""
    reach = run.factor @ inverse[run.conditions]
    leverage = reach[:, run.conditions] @ run.factor.T
    return np.linalg.solve(np.eye(len(leverage)) - leverage, reach).astype(np.float32)


def _stride(steps: Sequence[_Step], fold: int, counts: slice) -> _Stride:
    differs, changes = zip(*(step.folds[fold] for step in steps[counts]), strict=True)
    n_rows, n_runs = changes[0].shape
    n_state = n_rows + len(steps)
    state, gaps = np.vsplit(np.eye(n_state + len(changes) * n_runs), [n_state])
    own, slopes = [], []
    for differ, change, gap in zip(differs, changes, np.vsplit(gaps, len(changes)), strict=True):
        own.append(gap + differ @ state[: differ.shape[1]])
        move = change @ own[-1]
        slopes.append(change.T @ (2 * state[:n_rows] + move))
        state[:n_rows] += move
    return _Stride(
        counts, np.vstack(own + slopes[:-1], dtype=np.float32), np.hstack(changes, dtype=np.float32)
    )


def _steps(runs: Sequence[ReducedRun], inverse: Array) -> list[_Step]:
    steps = []
    for count in range(len(runs[0].noise)):
        loadings = np.zeros((len(runs), len(inverse)))
        for row, run in zip(loadings, runs, strict=True):
            row[run.conditions] = run.overlap[:, count] @ run.factor
        reach = inverse @ loadings.T
        coupling = loadings @ reach
        gain = reach @ np.linalg.inv(np.eye(len(runs)) - coupling)
        folds = [
            _fold(run, count, inverse, reach, coupling, others)
            for run, others in zip(runs, 1 - np.eye(len(runs)), strict=True)
        ]
        steps.append(_Step(loadings.astype(np.float32), gain.astype(np.float32), folds))
        inverse = inverse + gain @ reach.T
    return steps


def _fold(
    run: ReducedRun, count: int, inverse: Array, reach: Array, coupling: Array, others: Array
) -> tuple[Array, Array]:
    """An entry of `_Step.folds`, from H, H A and A'H A at this `count`. `others` is 0 for `run` alone."""
    gram, overlap = run.gram(count), run.overlap[:, :count]
    reach = reach[run.conditions] * others
    local = inverse[np.ix_(run.conditions, run.conditions)]
    reach_without = np.linalg.solve(np.eye(len(gram)) - local @ gram, reach)
    coupling_without = coupling * np.outer(others, others) + reach.T @ gram @ reach_without
    change = -run.factor @ reach_without @ np.linalg.inv(np.eye(len(others)) - coupling_without)
    pull = (run.factor @ reach).T
    differ = np.hstack([pull @ overlap @ overlap.T - pull, pull @ overlap])
    return differ, change
