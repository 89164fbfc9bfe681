"""Accuracies with their intervals and tests: over independent units, or over splits as in the paper."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from brainlayers.analyses.categories.decoding import Outcome
from brainlayers.analyses.categories.settings import Protocol, Units
from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.significance import MaxTest, holm, joint_p

MIN_UNITS: dict[Units, int] = {"objects": 12, "runs": 4}
# In cross-validation each pair of units meets twice, once on either side of the split. Resampling the test
# results sees one of the two meetings, and so as little as half of the variance.
_REUSE = 2
_NEGLIGIBLE = 1e-12
_SCORE_COLUMNS = ["name", "accuracy", "low", "high", "p"]
_COMPARISON_COLUMNS = ["better", "worse", "difference", "p_uncorrected"]


def infer(
    outcomes: Mapping[str, Outcome], units: Units, protocol: Protocol
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of scores, and the table of pairwise comparisons."""
    if protocol == "paper":
        return _scores_over_splits(outcomes), _comparisons_over_splits(outcomes)
    return _scores_over_units(outcomes, units), _comparisons_over_units(outcomes, units)


def balanced_accuracy(counts: Array) -> Array:
    """The mean of the categories' accuracies, from 2 × … × categories counts."""
    correct, total = counts
    with np.errstate(invalid="ignore"):
        return (correct / np.maximum(total, 1)).sum(axis=-1) / np.count_nonzero(total, axis=-1)


def _scores_over_units(outcomes: Mapping[str, Outcome], units: Units) -> pd.DataFrame:
    """Accuracies, 95% intervals, and p against chance, corrected by each relabelling's largest accuracy."""
    relabelled = [balanced_accuracy(outcome.by_labelling) for outcome in outcomes.values()]
    p_values = joint_p([MaxTest(own[0], own, _NEGLIGIBLE) for own in relabelled], step_down=False)
    rows = []
    for (name, outcome), p in zip(outcomes.items(), p_values, strict=True):
        counts = outcome.by_unit[:, outcome.by_unit[1].any(axis=1)]
        accuracy = float(balanced_accuracy(counts.sum(axis=1)))
        if counts.shape[1] < MIN_UNITS[units]:
            rows.append((name, accuracy, np.nan, np.nan, np.nan))
        else:
            rows.append((name, accuracy, *_interval(accuracy, counts), float(p)))
    return pd.DataFrame(rows, columns=_SCORE_COLUMNS)


def _comparisons_over_units(outcomes: Mapping[str, Outcome], units: Units) -> pd.DataFrame:
    """Every pair, on the units that both have: two-sided jackknife tests, with Holm's correction in `p`."""
    rows = []
    for first, second in combinations(outcomes, 2):
        counts = np.stack([outcomes[first].by_unit, outcomes[second].by_unit], axis=1)
        counts = counts[:, :, counts[1].any(axis=2).all(axis=0)]
        n_units = counts.shape[2]
        difference = np.subtract(*balanced_accuracy(counts.sum(axis=2)))
        p = np.nan
        if n_units >= MIN_UNITS[units]:
            variance = _variance(np.subtract(*_leave_one_out(counts)))
            p = _two_sided(difference, variance, n_units)
        rows.append((*_better_first(first, second, difference), p))
    table = pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)
    return table.assign(p=holm(table["p_uncorrected"]))


def _scores_over_splits(outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
    """The paper's median over splits, their middle 95%, and an uncorrected t-test against chance."""
    rows = []
    for name, outcome in outcomes.items():
        splits = _split_accuracies(outcome)
        chance = np.full(len(splits), 1 / outcome.by_fold.shape[2])
        rows.append((name, *np.percentile(splits, [50, 2.5, 97.5]), welch(splits, chance)))
    return pd.DataFrame(rows, columns=_SCORE_COLUMNS)


def _comparisons_over_splits(outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
    """Every pair by the paper's one-sided Welch's test, which it leaves uncorrected."""
    splits = {name: _split_accuracies(outcome) for name, outcome in outcomes.items()}
    rows = []
    for first, second in combinations(splits, 2):
        better, worse, difference = _better_first(first, second, splits[first].mean() - splits[second].mean())
        rows.append((better, worse, difference, welch(splits[better], splits[worse])))
    table = pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)
    return table.assign(p=table["p_uncorrected"])


def welch(first: Array, second: Array) -> float:
    """The one-sided p that `first` has the greater mean; NaN if neither varies."""
    if not np.ptp(first) and not np.ptp(second):
        return np.nan
    summaries = [(values.mean(), values.std(ddof=1), len(values)) for values in (first, second)]
    return stats.ttest_ind_from_stats(
        *summaries[0], *summaries[1], equal_var=False, alternative="greater"
    ).pvalue


def _split_accuracies(outcome: Outcome) -> Array:
    return balanced_accuracy(outcome.by_fold[:, outcome.by_fold[1].any(axis=1)])


def _better_first(first: str, second: str, difference: float) -> tuple[str, str, float]:
    return (first, second, difference) if difference >= 0 else (second, first, -difference)


def _leave_one_out(counts: Array) -> Array:
    """… × units accuracies, each without one unit, from 2 × … × units × categories."""
    return balanced_accuracy(counts.sum(axis=-2, keepdims=True) - counts)


def _variance(left_out: Array) -> float:
    return _REUSE * (len(left_out) - 1) * float(left_out.var())


def _two_sided(difference: float, variance: float, n_units: int) -> float:
    if variance < _NEGLIGIBLE:
        # Units that all differ alike say as much as tosses of a coin that all fall alike.
        return 2.0 ** (1 - n_units) if difference**2 > _NEGLIGIBLE else 1.0
    return 2 * stats.t.sf(abs(difference) / np.sqrt(variance), n_units - 1)


def _interval(accuracy: float, counts: Array) -> tuple[float, float]:
    """Wilson's interval at the sample size that the jackknife implies, which keeps it within 0 and 1."""
    n_units = counts.shape[1]
    variance = _variance(_leave_one_out(counts))
    size = n_units / _REUSE
    if variance > _NEGLIGIBLE:
        size = min(accuracy * (1 - accuracy) / variance, counts[1].sum() / _REUSE)
    spread = stats.t.ppf(0.975, n_units - 1) ** 2 / size
    reach = np.sqrt(spread * accuracy * (1 - accuracy) + spread**2 / 4)
    return (accuracy + spread / 2 - reach) / (1 + spread), (accuracy + spread / 2 + reach) / (1 + spread)
