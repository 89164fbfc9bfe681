"""A feature's peak, onset, pre-stimulus score and squareness, with intervals from a multiplier bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from brainlayers.core.arrays import Array
from brainlayers.numerics.courses.dynamics import distant_scores
from brainlayers.numerics.stats.latency import after_event, onset_times, peak_samples, sample_spacing
from brainlayers.numerics.stats.significance import MIN_SUBJECTS

MIN_FOLDS = 3
_TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. Whatever cannot be computed is NaN."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    draws: Array | None = None
    """The bootstrap's values, for comparing two latencies."""


@dataclass(frozen=True)
class Sample:
    """The scores whose spread gives the intervals: subjects if there are enough, or else each one's folds."""

    strata: list[Array]
    """Each is units × …: one stratum of subjects, or one of folds for each subject."""
    of_folds: bool
    gives_intervals: bool = True

    @classmethod
    def of(cls, subjects: Sequence[Array], share_drift: bool = False) -> "Sample":
        """From each subject's folds × … scores. Folds that `share_drift` hide their common error."""
        if len(subjects) >= MIN_SUBJECTS:
            return cls([np.stack([folds.mean(axis=0, dtype=float) for folds in subjects])], of_folds=False)
        enough = min(map(len, subjects)) >= MIN_FOLDS and not share_drift
        return cls([folds.astype(float) for folds in subjects], of_folds=True, gives_intervals=enough)

    @property
    def mean(self) -> Array:
        return np.mean([units.mean(axis=0) for units in self.strata], axis=0)

    def draws(self, n_draws: int, seed: Sequence[int]) -> Array | None:
        """Plausible true means, draws × values, or None if the sample gives no intervals.

        Each adds the units' deviations with random weights, which follow Student's t so that the interval
        of a plain mean is the t interval. Resampling the units is far too narrow when they are few.
        """
        if not self.gives_intervals:
            return None
        rng, draws = np.random.default_rng(seed), self.mean
        for deviations in self.deviations():
            n = len(deviations)
            weights = rng.normal(size=(n_draws, n)) / np.sqrt(rng.chisquare(n - 1, (n_draws, 1)) / (n - 1))
            draws = draws + weights @ deviations
        return draws

    def lower_band(self) -> Array:
        """A curve that the true mean stays above at all times at once, by Bonferroni's bound."""
        error = np.linalg.norm(np.concatenate(self.deviations()), axis=0)
        return self.mean + stdtrit(min(map(len, self.strata)) - 1, _TAILS[0] / len(error)) * error

    def deviations(self) -> list[Array]:
        """Scaled so that their squares sum to the variance of `mean`."""
        scaled = []
        for units in self.strata:
            n = len(units)
            # Each fold trains on the others, which correlates their scores by 1 / (n − 1) at chance.
            # Nadeau and Bengio (2003) take it to be 1 / n.
            variance = (2 * (n - 1) / (n - 2) if self.of_folds else 1) / (n * (n - 1))
            scaled.append((units - units.mean(axis=0)) * np.sqrt(variance) / len(self.strata))
        return scaled


def describe_curve(sample: Sample, times: Array, n_draws: int, seed: Sequence[int]) -> dict[str, Estimate]:
    """`peak_score`, `peak_ms`, `baseline_score` and `onset_ms` of curves, chance subtracted; times in s."""
    mean, ms, before = sample.mean, 1000 * times, times <= -1e-9
    peak = peak_samples(mean, times)
    values = {
        "peak_score": mean[peak],
        "peak_ms": ms[peak],
        "baseline_score": mean[before].mean() if before.any() else np.nan,
        "onset_ms": onset_times(mean, ms) if mean[peak] > 0 else np.nan,
    }
    estimates = {name: Estimate(float(value)) for name, value in values.items()}
    if (draws := sample.draws(n_draws, seed)) is None:
        return estimates

    # The highest of many noisy samples is too high, so its lower bound must hold for all of them.
    low = sample.lower_band()[after_event(times)].max()
    # Drift can push held-out scores below chance, but nothing is truly less decodable than that.
    high = max(np.quantile(draws[:, peak], _TAILS[1]), 0)
    estimates["peak_score"] = Estimate(float(mean[peak]), low, high)
    half_sample = sample_spacing(ms) / 2
    estimates["peak_ms"] = _from_draws(ms[peak], ms[peak_samples(draws, times)], half_sample)
    if mean[peak] > 0:
        estimates["onset_ms"] = _from_draws(values["onset_ms"], onset_times(draws, ms), half_sample)
    if before.any():
        estimates["baseline_score"] = _from_draws(values["baseline_score"], draws[:, before].mean(axis=1))
    return estimates


def describe_matrices(effects: Array, decodable: Array, n_draws: int, seed: Sequence[int]) -> Estimate:
    """The squareness of subjects × times × times `effects`, over the `decodable` times.

    Only subjects give an interval. A subject's folds share the errors of their weights, and hide them.
    """
    sample = Sample([distant_scores(effects.astype(float), decodable)], of_folds=False)
    across, within = sample.mean
    if not within > 0:
        return Estimate()
    draws = sample.draws(n_draws, seed) if len(effects) >= MIN_SUBJECTS else None
    # A ratio has no bounded interval if its denominator might be zero.
    if draws is None or np.quantile(draws[:, 1], _TAILS[0]) <= 0:
        return Estimate(across / within)
    return _from_draws(across / within, draws[:, 0] / np.maximum(draws[:, 1], 1e-9))


def _from_draws(value: float | Array, draws: Array, margin: float = 0.0) -> Estimate:
    low, high = np.quantile(draws, _TAILS)
    return Estimate(float(value), min(low, float(value)) - margin, max(high, float(value)) + margin, draws)
