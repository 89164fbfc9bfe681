"""A GLM over many runs, solved from a few numbers per run and voxel.

Each run is reduced once to its coordinates on its own design and noise components. The normal equations of
any set of runs, at any number of components, are sums of these, so the time series need not stay in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError

_COLLINEAR = 1e-9


@dataclass(frozen=True)
class ReducedRun:
    """A run with data Y, design X = Q R and orthonormal noise components U, all free of drift.

    What has a voxel axis is in single precision.
    """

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
        data = (
            self.data - self.overlap[:, :count].astype(np.float32) @ self.noise[:count]
            if count
            else self.data
        )
        return self.factor.T.astype(np.float32) @ data

    def of_voxels(self, voxels: Array | slice) -> Self:
        return replace(
            self, data=self.data[:, voxels], energy=self.energy[voxels], noise=self.noise[:, voxels]
        )

    def repeated_part(self) -> "ReducedRun":
        """The run with its unrepeated conditions projected out, since no other run can predict them."""
        n = self.n_unrepeated
        if n == 0:
            return self
        own = self.overlap[:n]
        # A triangular factor makes the components orthonormal again and keeps their order.
        whiten = np.linalg.inv(np.linalg.cholesky(np.eye(own.shape[1]) - own.T @ own))
        return ReducedRun(
            self.conditions[n:],
            0,
            self.basis[:, n:],
            self.factor[n:, n:],
            self.data[n:],
            self.energy - np.einsum("kv,kv->v", self.data[:n], self.data[:n]),
            self.overlap[n:] @ whiten.T,
            (whiten @ (self.noise - own.T @ self.data[:n])).astype(np.float32),
        )


def pooled_gram(runs: Sequence[ReducedRun], n_conditions: int, count: int) -> Array:
    gram = np.zeros((n_conditions, n_conditions))
    for run in runs:
        gram[np.ix_(run.conditions, run.conditions)] += run.gram(count)
    return gram


def pooled_moments(runs: Sequence[ReducedRun], n_conditions: int, count: int) -> Array:
    moments = np.zeros((n_conditions, len(runs[0].energy)), np.float32)
    for run in runs:
        moments[run.conditions] += run.moments(count)
    return moments


def solve(runs: Sequence[ReducedRun], n_conditions: int, count: int) -> Array:
    """Betas, conditions × voxels, with `count` components in each run; NaN for a condition never shown."""
    shown = np.unique(np.concatenate([run.conditions for run in runs]))
    gram = pooled_gram(runs, n_conditions, count)[np.ix_(shown, shown)]
    spectrum = np.linalg.eigvalsh(gram)
    if spectrum[0] < _COLLINEAR * spectrum[-1]:
        raise InputError(
            "The events cannot tell the stimuli apart: some always occur together, or a run has more stimuli "
            "than volumes. Give stimuli that occur together one name."
        )
    inverse = np.full((n_conditions, n_conditions), np.nan, np.float32)
    inverse[shown] = 0
    inverse[np.ix_(shown, shown)] = np.linalg.inv(gram)
    return inverse @ pooled_moments(runs, n_conditions, count)
