"""Pulse and breathing, as sensors record them and as they disturb the images."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from brainlayers.core.arrays import Array

_BEAT_S, _BREATH_S = 0.95, 3.6
_MARGIN_S = 20.0


@dataclass(frozen=True)
class Physiology:
    """One run's beats and breaths, in seconds from its first volume. Waves have a variance of about 1."""

    beats: Array
    breaths: Array
    depths: Array

    @classmethod
    def draw(cls, seconds: float, rng: np.random.Generator) -> Self:
        beats, breaths = _cycles(_BEAT_S, 0.05, seconds, rng), _cycles(_BREATH_S, 0.12, seconds, rng)
        return cls(beats, breaths, rng.lognormal(0, 0.2, len(breaths)))

    def pulse(self, times: Array) -> Array:
        """A sharp peak at each beat and a lower one after it. It is no short Fourier series."""
        phase = 2 * np.pi * np.interp(times, self.beats, np.arange(len(self.beats)))
        return (np.exp(3 * (np.cos(phase) - 1)) + 0.25 * np.exp(3 * (np.cos(phase - 2.2) - 1)) - 0.3) / 0.3

    def chest(self, times: Array) -> Array:
        """Highest at the end of each breath in."""
        phase = 2 * np.pi * np.interp(times, self.breaths, np.arange(len(self.breaths)))
        return np.sqrt(2) * (np.interp(times, self.breaths, self.depths) * (1 + np.cos(phase)) - 1)


def _cycles(period: float, jitter: float, seconds: float, rng: np.random.Generator) -> Array:
    """Times that cover the run and a margin, at a mean `period` that varies from run to run."""
    count = int(2 * (seconds + 2 * _MARGIN_S) / period)
    return np.cumsum(period * rng.uniform(0.9, 1.1) * rng.lognormal(0, jitter, count)) - _MARGIN_S
