"""Leave-one-run-out prediction at every number of noise components, with no fold ever refitted.

Let H be the inverse of X'X over all runs, and b their betas. One more component in each run takes A A' from
X'X and A c from X'Y, where A (conditions × runs) is how the new components overlap the designs, and c (runs ×
voxels) how they overlap the data. By Woodbury's identity, b then moves by H A (I − A'H A)⁻¹ (A'b − c).

The same holds for the fit that leaves a run out. Its A'b differs from that of the full fit by a linear
function of its error on that run, so a fold need keep nothing but this error, and a count costs it two thin
matrix products. They grow with the number of runs, so runs that share no conditions are taken apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.fmri.normal_equations import Group, ReducedRun, linked_groups, squares, voxel_blocks
from brainlayers.stats.threads import in_threads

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


def cross_validate(runs: Sequence[ReducedRun]) -> Array:
    """R², counts × voxels, for 0, 1, … components in the fit and none in the prediction.

    It is pooled over runs and relative to zero. A constant voxel scores 0.
    """
    runs = [run.repeated_part() for run in runs if len(run.conditions) > run.n_unrepeated]
    energy = np.sum([run.energy for run in runs], axis=0, dtype=float)
    groups = in_threads(_Folds, linked_groups(runs))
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
        self._starts = [_first_error(run, inverse) for run in group.runs]
        self._steps = _steps(group.runs, inverse)

    def explained(self, voxels: slice) -> Array:
        """counts × voxels: by how much the predictions lower the sum of squares of the left-out runs."""
        runs = [run.of_voxels(voxels) for run in self._group.runs]
        betas = self._solver @ self._group.moments(0, voxels)
        gaps = self._gaps(betas, np.stack([run.noise for run in runs], axis=1))
        explained = np.zeros((len(gaps) + 1, betas.shape[1]))
        errors = np.empty(explained.shape, np.float32)
        for number, (run, start) in enumerate(zip(runs, self._starts, strict=True)):
            residual = run.data - run.factor.astype(np.float32) @ betas[run.conditions]
            # A fold's state is its error, above the part of U'Y that lies outside the design.
            state = np.vstack([start @ residual, run.noise - run.overlap.T.astype(np.float32) @ run.data])
            error = state[: len(residual)]
            errors[0] = squares(error)
            for count, (step, gap) in enumerate(zip(self._steps, gaps, strict=True), start=1):
                differ, change = step.folds[number]
                error += np.matmul(change, gap + differ @ state[: differ.shape[1]], out=residual)
                errors[count] = squares(error)
            explained += squares(run.data) - errors
        return explained

    def _gaps(self, betas: Array, noise: Array) -> list[Array]:
        """A'b − c of the full fit at each count, from b without components and counts × runs × voxels."""
        gaps, betas = [], betas.copy()
        for step, overlap in zip(self._steps, noise, strict=True):
            gaps.append(step.loadings @ betas - overlap)
            betas += step.gain @ gaps[-1]
        return gaps


def _first_error(run: ReducedRun, inverse: Array) -> Array:
    """From a run's residual in the full fit to its error when it is left out."""
    leverage = run.factor @ inverse[np.ix_(run.conditions, run.conditions)] @ run.factor.T
    return np.linalg.inv(np.eye(len(leverage)) - leverage).astype(np.float32)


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
    return differ.astype(np.float32), change.astype(np.float32)
