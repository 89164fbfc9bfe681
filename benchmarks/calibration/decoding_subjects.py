"""Simulated subjects for the calibration of decoding, decoded as the stage decodes them.

The decoder treats each time sample alone, so several subjects with the same labels are laid end to end in
time and decoded in one call.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from brainlayers.core.arrays import Array
from brainlayers.numerics.decoder.folds import drift_proof_splits, sharing_folds, stratified_splits
from brainlayers.numerics.decoder.generalization import Decoders
from brainlayers.numerics.decoder.targets import Target, to_target

TIMES = np.arange(-4, 20) / 100
N_TRIALS, N_SENSORS, N_FOLDS = 80, 6, 5
BATCH = 20
# Each feature's strength, in noise SDs, and the time of its peak. Each has a sensor of its own.
FEATURES = {
    "weak": (0.2, 0.07),
    "early": (0.7, 0.07),
    "twin": (0.7, 0.07),
    "late": (0.7, 0.13),
    "none": (0, 0),
}
PLANTED = ("weak", "early", "twin", "late")


@dataclass(frozen=True)
class Design:
    name: str
    group_sizes: tuple[int, ...]
    heavy_tails: bool = False
    share: float = 0.5
    """Of the rarer class."""
    streak: int = 1
    """Trials in each block of one label. Blocks come with slow drift."""
    n_runs: int = 1
    amounts: bool = False
    varied: bool = False
    """Whether strength and latency vary over subjects."""

    @property
    def runs(self) -> Array:
        return np.arange(N_TRIALS) * self.n_runs // N_TRIALS


def draw_targets(design: Design, names: Sequence[str], rng: np.random.Generator) -> list[Target]:
    """Labels in a random order within each run."""
    n = N_TRIALS // design.streak // design.n_runs
    levels = np.arange(n) % 8 if design.amounts else np.arange(n) < design.share * n
    orders = {name: [rng.permutation(levels) for _ in range(design.n_runs)] for name in names}
    return [to_target(pd.Series(np.repeat(runs, design.streak), name=name)) for name, runs in orders.items()]


def draw_noise(design: Design, n_subjects: int, rng: np.random.Generator) -> Array:
    """trials × sensors × subjects × times, smooth in time."""
    shape = (N_TRIALS, N_SENSORS, n_subjects, len(TIMES))
    noise = gaussian_filter1d(rng.normal(size=shape), 1.0, mode="wrap")
    noise /= noise.std()
    if design.heavy_tails:
        noise /= np.sqrt(rng.chisquare(3, (N_TRIALS, 1, n_subjects, 1)) / 2)
    if design.streak > 1:
        steps = rng.normal(size=(*shape[:3], 1)) * 0.2 + rng.normal(size=(*shape[1:3], 1)) * 0.02
        noise += np.cumsum(steps, axis=0)
    return noise


def draw_data(design: Design, targets: Sequence[Target], n_subjects: int, rng: np.random.Generator) -> Array:
    """trials × sensors × (subjects × times)."""
    data = draw_noise(design, n_subjects, rng)
    for sensor, target in enumerate(targets):
        strength, peak = FEATURES[target.name]
        gain, shift = design.varied * rng.normal(size=(2, n_subjects, 1))
        course = strength * np.exp(0.3 * gain) * bump(peak + 0.01 * shift)
        data[:, sensor] += standard(target.values)[:, None, None] * course
    return data.reshape(N_TRIALS, N_SENSORS, -1)


def decoded_subjects(
    design: Design, names: Sequence[str], n_subjects: int, rng: np.random.Generator, paper: bool = False
) -> dict[str, list[Array]]:
    """name → each subject's folds × times scores less chance, with the default folds or the `paper`'s."""
    subjects = {name: list[Array]() for name in names}
    split = stratified_splits if paper else partial(drift_proof_splits, groupings={"run": design.runs})
    # Under drift the order of the labels moves the scores, so few subjects may share one.
    batch = 4 if design.streak > 1 and len(names) == 1 else BATCH
    for _ in range(n_subjects // batch):
        targets = draw_targets(design, names, rng)
        data = draw_data(design, targets, batch, rng)
        for values, folds in sharing_folds(targets, split(targets, n_folds=N_FOLDS)):
            for name, scores in Decoders(data, values, folds).scores_by_fold().items():
                subjects[name] += np.split(scores - targets[0].chance, batch, axis=1)
    return subjects


def generalization(rng: np.random.Generator) -> dict[str, Array]:
    """One subject's matrices less chance: a code that lasts on one sensor, one that moves on, and none."""
    labels = {code: rng.permutation(N_TRIALS) < N_TRIALS / 2 for code in ("lasting", "moving", "none")}
    data = draw_noise(Design("smooth noise", ()), 1, rng)[:, :, 0, :16]
    data[:, 0, 2:14] += 1.2 * labels["lasting"][:, None]
    for sensor in range(1, 5):
        data[:, sensor, 3 * sensor - 1 : 3 * sensor + 2] += 1.2 * labels["moving"][:, None]
    split = stratified_splits([to_target(pd.Series(labels["none"], name="none"))], N_FOLDS)["none"]
    return {
        code: scores - 0.5 for code, scores in Decoders(data, labels, split.folds).generalization().items()
    }


def bump(peak: float | Array) -> Array:
    return np.exp(-0.5 * ((TIMES - peak) / 0.025) ** 2)


def standard(values: Array) -> Array:
    return (values - values.mean()) / values.std()
