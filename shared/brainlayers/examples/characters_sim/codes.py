"""What the simulated brain represents, where and when.

Each feature passes along a chain of dipoles, each briefly active, so its code keeps changing. The chain is
strongest at the feature's peak. That of `evidence` dies as that of `category` grows, so the code turns from
linear to categorical.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array

STEP = 0.04
"""Seconds from one dipole of a chain to the next."""
DURATION = 1.0
"""Seconds after a stimulus by which all activity has ended."""
_WIDTH = 0.02
_LAST = 0.85


@dataclass(frozen=True)
class Code:
    peak: float
    """Seconds after the stimulus."""
    direction: tuple[float, float, float]
    """Of the strongest dipole from the head's centre: right, forward, up."""
    first: float
    """No dipole of the chain is earlier than this, in seconds."""
    strength: float = 1.0
    """At the peak, relative to the study's effect size."""
    rise: float = 0.5
    """The share of the strength that is left with each step before the peak."""
    fall: float = 0.6
    """The same after the peak."""
    lasting: float = 0.3
    """The share below which it does not fall."""


CODES = {
    "position": Code(0.12, (0.3, -1.0, 0.1), first=0.07, strength=1.5),
    "n_edges": Code(0.25, (-0.6, -0.8, 0.1), first=0.12),
    "contrast": Code(0.34, (0.8, -0.6, 0.0), first=0.17),
    "evidence": Code(0.37, (-0.9, -0.3, -0.1), first=0.20, rise=0.65, fall=0.4, lasting=0.0),
    "category": Code(0.45, (0.4, -0.5, 0.8), first=0.40, rise=0.4),
    "difficulty": Code(0.59, (0.6, 0.5, 0.6), first=0.42),
    "button": Code(0.60, (-0.6, 0.0, 0.8), first=0.43),
}


def plant_dipoles(points: Array, effect_size: float, rng: np.random.Generator) -> pd.DataFrame:
    """A row per dipole: `feature`, `time` (s), `effect_size`, `source` (a row of `points`) and `is_peak`."""
    rows = []
    for feature, code in CODES.items():
        for step in range(-int((code.peak - code.first) / STEP), int((_LAST - code.peak) / STEP) + 1):
            share = code.rise**-step if step < 0 else max(code.fall**step, code.lasting)
            rows.append((feature, code.peak + step * STEP, effect_size * code.strength * share, step == 0))
    dipoles = pd.DataFrame(rows, columns=["feature", "time", "effect_size", "is_peak"])
    peaks = [np.argmax(points @ code.direction) for code in CODES.values()]
    dipoles["source"] = rng.choice(np.setdiff1d(np.arange(len(points)), peaks), len(dipoles), replace=False)
    dipoles.loc[dipoles["is_peak"], "source"] = peaks
    return dipoles


def dipole_courses(dipoles: pd.DataFrame, values: pd.DataFrame, onsets: Array, times: Array) -> Array:
    """dipoles × `times`, in units of the effect size. `values` is trials × features, standardised."""
    courses = np.zeros((len(dipoles), len(times)))
    heights = values[dipoles["feature"]].to_numpy() * dipoles["effect_size"].to_numpy()
    for onset, height in zip(onsets, heights, strict=True):
        during = slice(*np.searchsorted(times, [onset - STEP, onset + DURATION]))
        lag = times[during] - onset - dipoles["time"].to_numpy()[:, None]
        courses[:, during] += height[:, None] * np.exp(-0.5 * (lag / _WIDTH) ** 2)
    return courses
