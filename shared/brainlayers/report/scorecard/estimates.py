"""From a measure on each seed, subject and sample of objects to one score with its 95% interval."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.scoring import MIN_OBJECTS_FITTED, mean_of, mean_of_others
from brainlayers.numerics.stats.bootstrap import Scores
from brainlayers.numerics.stats.significance import ALPHA


@dataclass(frozen=True)
class ModelScore:
    score: float
    low: float
    high: float
    """With `low`, the 95% interval; NaN where there is none."""
    over: frozenset[str]
    """What the interval lets vary: `objects`, `subjects`, `seeds`."""
    p: float = np.nan
    """Two-sided, against zero, and not corrected for the number of models. Only orders have one."""

    def with_seeds(self, by_seed: Array) -> "ModelScore":
        """Widened by the spread of the seeds' scores."""
        if len(by_seed) == 1:
            return self
        below, above = np.hypot([self.score - self.low, self.high - self.score], seed_margin(by_seed))
        return replace(self, low=self.score - below, high=self.score + above, over=self.over | {"seeds"})


Found = Iterator[tuple[str, str, ModelScore]]
"""Each estimate after its family's and its measure's name."""


def seed_margin(by_seed: Array, alpha: float = ALPHA) -> float:
    """Half the width of Student's interval for the seeds' mean. One seed describes that network alone."""
    n = len(by_seed)
    return float(-stdtrit(n - 1, alpha / 2) * by_seed.std(ddof=1) / np.sqrt(n)) if n > 1 else 0.0


def fit_share(scores: Array, ceilings: Array) -> Array:
    """subjects × samples: the best layer's score as a share of the ceiling, averaged over ROIs.

    `scores` is ROIs × layers × subjects × samples, and `ceilings` ROIs × samples. The other subjects choose
    each one's layer, so that a model does not gain from noise by having many layers. The first
    sample is the data, and a subject who lacks an ROI is NaN there.
    """
    shares = np.full((len(scores), *scores.shape[2:]), np.nan)
    for share, roi, ceiling in zip(shares, scores, ceilings, strict=True):
        subjects = np.flatnonzero(np.isfinite(roi[0, :, 0]))
        chosen = mean_of_others(roi[:, subjects, 0].T).argmax(axis=1)
        share[subjects] = roi[chosen, subjects] / ceiling
    return mean_of(shares)


def estimate_share(shares: Array, n_objects: int) -> ModelScore:
    """From seeds × subjects × samples of `fit_share`."""
    return _mean(shares.mean(axis=0), n_objects).with_seeds(_by_seed(shares))


def estimate_gain(trained: Array, untrained: Array, n_objects: int) -> ModelScore:
    """The difference between two of `estimate_share`, which have the same subjects and samples."""
    gain = _mean(trained.mean(axis=0) - untrained.mean(axis=0), n_objects)
    return gain.with_seeds(_by_seed(trained)).with_seeds(_by_seed(untrained))


def _mean(values: Array, n_objects: int) -> ModelScore:
    scores = Scores.of(values[None], n_objects, MIN_OBJECTS_FITTED)
    low, high = scores.interval()[0]
    over = frozenset(["objects", "subjects"] if len(values) > 1 else ["objects"])
    return ModelScore(float(scores.mean[0]), float(low), float(high), over)


def _by_seed(values: Array) -> Array:
    return values[..., 0].mean(axis=1)
