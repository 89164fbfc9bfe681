"""From a measure on each seed, subject and sample of objects to one score with its 95% interval."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import comb

import numpy as np
from scipy.special import stdtrit

from brainlayers.core.arrays import Array
from brainlayers.rsa.scoring import MIN_OBJECTS_FITTED
from brainlayers.stats.bootstrap import Scores
from brainlayers.stats.significance import ALPHA, MIN_SUBJECTS

MIN_OBJECTS = MIN_OBJECTS_FITTED


@dataclass(frozen=True)
class Estimate:
    score: float
    margin: float
    """Half the width of the 95% interval; NaN where there is none."""
    over: frozenset[str]
    """What the interval lets vary: `objects`, `subjects`, `seeds`."""

    def with_seeds(self, by_seed: Array) -> "Estimate":
        """Widened by the spread of the seeds' scores, which takes its own t quantile."""
        n = len(by_seed)
        if n == 1:
            return self
        margin = stdtrit(n - 1, 1 - ALPHA / 2) * by_seed.std(ddof=1) / np.sqrt(n)
        return Estimate(self.score, float(np.hypot(self.margin, margin)), self.over | {"seeds"})


Found = Iterator[tuple[str, str, Estimate]]
"""Each estimate after its family's and its measure's name."""


def estimate_share(shares: Array, n_objects: int, inflation: float) -> Estimate:
    """From seeds × subjects × samples of `fit_share`."""
    return _mean(shares.mean(axis=0), n_objects, inflation).with_seeds(_by_seed(shares))


def estimate_gain(trained: Array, untrained: Array, n_objects: int, inflation: float) -> Estimate:
    """The difference between two of `estimate_share`, which have the same subjects and samples."""
    gain = _mean(trained.mean(axis=0) - untrained.mean(axis=0), n_objects, inflation)
    return gain.with_seeds(_by_seed(trained)).with_seeds(_by_seed(untrained))


def estimate_order(agreements: Array, n_levels: int, n_objects: int) -> Estimate:
    """From seeds × subjects × samples of `order_agreement` over `n_levels`."""
    subjects = agreements.mean(axis=0)
    few = len(subjects) < MIN_SUBJECTS
    estimate = _mean(subjects.mean(axis=0, keepdims=True) if few else subjects, n_objects)
    # Scores come in steps, so they may not vary at all. By the rule of three, subjects who all agree do not
    # rule out three in as many who swap two levels. For the subjects in hand, allow one swap.
    floor = (1 if few else 3) * 2 / comb(n_levels, 2) / len(subjects)
    return replace(estimate, margin=np.maximum(estimate.margin, floor)).with_seeds(_by_seed(agreements))


def _mean(values: Array, n_objects: int, inflation: float = 1) -> Estimate:
    scores = Scores(values[None, :, 0], values[None, :, 1:], n_objects, MIN_OBJECTS, inflation)
    score = float(scores.mean[0])
    over = frozenset(["objects", "subjects"] if len(values) > 1 else ["objects"])
    return Estimate(score, float(scores.interval()[0, 1]) - score, over)


def _by_seed(values: Array) -> Array:
    return values[..., 0].mean(axis=1)
