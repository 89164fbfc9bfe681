"""Phase-encoded retinotopy: where in the sweep of a wedge or a ring each voxel responds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.glm.design import nuisance_basis, project_out

USUAL_LAG = 5.0


@dataclass(frozen=True)
class Sweep:
    """One run's Fourier component at the stimulus frequency, per voxel."""

    amplitude: Array
    """Complex. Its angle is the part of a cycle after which the response peaks."""
    noise: Array
    """The variance that it leaves."""
    period: float
    direction: int
    """1 if the stimulus's angle or eccentricity rises, and −1 if it falls."""

    def forwards(self, lag: float) -> Array:
        """The amplitude without the lag, and of the time-reversed run if the stimulus ran backwards."""
        prompt = self.amplitude * np.exp(-2j * np.pi * lag / self.period)
        return prompt if self.direction > 0 else prompt.conj()


def fit_sweep(series: Array, times: Array, confounds: Array, period: float, direction: int) -> Sweep:
    """From time × voxels, with `times` in seconds since the sweep began. NaN voxels get no amplitude."""
    basis = nuisance_basis(len(times), times[1] - times[0], confounds)
    phase = 2 * np.pi * times / period
    waves = project_out(basis, np.column_stack([np.cos(phase), np.sin(phase)]))
    series = project_out(basis, np.nan_to_num(series.astype(float)))
    weights = np.linalg.pinv(waves) @ series
    return Sweep(weights[0] + 1j * weights[1], (series - waves @ weights).var(axis=0), period, direction)


def average_sweeps(sweeps: Sequence[Sweep], lag: float) -> tuple[Array, Array]:
    """The amplitude and the noise of the mean series, after reversing the backward runs.

    Both directions weigh the same, so an error in `lag` lowers the amplitude but does not turn it.
    """
    directions = [sweep.direction for sweep in sweeps]
    weights = np.array([1 / directions.count(direction) / len(set(directions)) for direction in directions])
    amplitude = weights @ np.array([sweep.forwards(lag) for sweep in sweeps])
    return amplitude, weights**2 @ np.array([sweep.noise for sweep in sweeps])


def estimate_lag(stimuli: Sequence[Sequence[Sweep]]) -> float | None:
    """The seconds that make opposite directions of each stimulus agree best; None if it has no opposites."""
    opposed = [sweeps for sweeps in stimuli if len({sweep.direction for sweep in sweeps}) == 2]
    if not opposed:
        return None
    # Half a cycle more would fit as well, with every map turned over.
    reach = min(USUAL_LAG, *(sweeps[0].period / 4 for sweeps in opposed))
    lags = USUAL_LAG + np.linspace(-reach, reach, 101)
    agreement = [sum(_signal_to_noise(*average_sweeps(sweeps, lag)) for sweeps in opposed) for lag in lags]
    return float(lags[np.argmax(agreement)])


def coherence(averages: Sequence[tuple[Array, Array]]) -> Array:
    """The correlation of mean series, given as `average_sweeps` gives them, with their best sinusoids."""
    signal = np.sum([np.abs(amplitude) ** 2 / 2 for amplitude, _ in averages], axis=0)
    total = signal + np.sum([noise for _, noise in averages], axis=0)
    return np.sqrt(np.divide(signal, total, out=np.zeros_like(signal), where=total > 0))


def cycle_fraction(amplitude: Array) -> Array:
    """From 0 to 1; NaN where there is no amplitude."""
    return np.where(amplitude == 0, np.nan, np.angle(amplitude) / (2 * np.pi) % 1)


def _signal_to_noise(amplitude: Array, noise: Array) -> float:
    return float(np.sum(np.abs(amplitude[noise > 0]) ** 2 / noise[noise > 0]))
