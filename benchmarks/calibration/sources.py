"""The group test of source effects, on made-up sensors and a made-up inverse."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.calibration.cells import Cell
from brainlayers.analyses.sources.maps import replicated_power, source_cluster_test
from brainlayers.core.arrays import Array
from brainlayers.numerics.decoder.targets import to_target
from brainlayers.numerics.stats.significance import ALPHA

_Share = float | Literal["blocks"] | None
_TEST = "A feature has a source effect"
_N_TRIALS, _N_SENSORS, _N_SOURCES, _N_TIMES = 60, 12, 30, 8
_POSITIONS = np.outer(np.linspace(0, 1, _N_SOURCES), [1, 0, 0])
_KERNEL = np.exp(-0.5 * ((_POSITIONS[:, :1] - np.linspace(0, 1, _N_SENSORS)) / 0.1) ** 2)[:, None]
# Subjects, the share of trials in the rarer class (None for a continuous feature), and whether noise is wild.
# The last two were fixed before they were first run.
_DESIGNS: dict[str, tuple[int, _Share, bool]] = {
    "6 subjects, balanced classes": (6, 0.5, False),
    "6 subjects, a continuous feature, heavy tails and drift": (6, None, True),
    "17 subjects, unbalanced classes, heavy tails and drift": (17, 0.2, True),
    "10 subjects, classes 1:9, heavy tails and drift": (10, 0.1, True),
    "12 subjects, classes in alternating blocks, heavy tails and drift": (12, "blocks", True),
}


def cells(n_sets: int = 400) -> list[Cell]:
    found = [
        Cell(_TEST, name, "false positives", _hits(*design, 0.0, n_sets), n_sets)
        for name, design in _DESIGNS.items()
    ]
    planted = "6 subjects, an effect of 1 SD whose sign varies"
    return [*found, Cell(_TEST, planted, "power", _hits(6, 0.5, False, 1.0, n_sets), n_sets)]


def _hits(n_subjects: int, share: _Share, wild: bool, effect: float, n_sets: int) -> int:
    hits = 0
    for seed in range(n_sets):
        rng = np.random.default_rng([seed, n_subjects, wild])
        power = np.stack([_subject(share, wild, effect, rng) for _ in range(n_subjects)])
        hits += source_cluster_test([power], _POSITIONS, 100, seed)[0].min() <= ALPHA
    return int(hits)


def _subject(share: _Share, wild: bool, effect: float, rng: np.random.Generator) -> Array:
    shape = (_N_TRIALS, _N_SENSORS, _N_TIMES)
    data = lfilter([0.8], [1, -0.6], rng.standard_t(3, shape) if wild else rng.standard_normal(shape))
    data += wild * 0.3 * rng.standard_normal((_N_TRIALS, _N_SENSORS, 1)).cumsum(axis=0)
    values = rng.permutation(_N_TRIALS) / _N_TRIALS
    if share == "blocks":
        feature = np.arange(_N_TRIALS) // 5 % 2.0
    else:
        feature = values if share is None else (values < share).astype(float)
    data[:, 5:7, 3:5] += effect * rng.choice([-1, 1]) * feature[:, None, None]
    return replicated_power(_KERNEL, data, to_target(pd.Series(feature)))
