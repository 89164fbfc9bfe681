"""Behaviour over subjects, who are the independent units of every interval and test."""

import numpy as np
import pandas as pd
from scipy import stats

from brainlayers.analyses.behaviour import measures
from brainlayers.analyses.behaviour.table import ANSWERS, unused_columns
from brainlayers.core.arrays import Array
from brainlayers.core.store import StoreWriter
from brainlayers.core.trees import Metrics, with_interval
from brainlayers.numerics.stats.shuffles import null_order
from brainlayers.numerics.stats.significance import MIN_SUBJECTS, holm

MEASURES = {"slope": "choice", "slowing_ms": "response_time", "pull": "report", "ambiguity_effect": "same"}
# The tests are one-sided: reports that ignore the stimulus have a negative pull, which is no finding.
_SIGNS = {"slope": 1, "slowing_ms": 1, "pull": 1, "ambiguity_effect": -1}
_MAX_LEVELS = 15
_PAIR_DECIMALS = 2
# A response this many times slower than the subject's median is a pause, or a code such as 999.
_PAUSE = 10


def shuffle_evidence(trials: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Shuffle the stimuli among each subject's trials that have the same kinds of answer."""
    alike = trials.groupby(["subject", *(trials[answer].isna() for answer in ANSWERS)]).ngroup().to_numpy()
    order = null_order(len(trials), np.random.default_rng(seed), within=alike)
    return trials.assign(**{name: trials[name].to_numpy()[order] for name in ("evidence", "other_evidence")})


def measure_subjects(trials: pd.DataFrame) -> pd.DataFrame:
    """subject × (`MEASURES` and the curve's `intercept` and `lapse`), NaN where the trials are lacking."""
    by_subject = {name: _measure(rows) for name, rows in _with_pair_geometry(trials).groupby("subject")}
    table = pd.DataFrame.from_dict(by_subject, orient="index")
    return table.reindex(columns=[*MEASURES, "intercept", "lapse"]).rename_axis("subject")


def mean_over_subjects(values: pd.Series, sign: int = 1) -> dict[str, float]:
    """The mean and, from `MIN_SUBJECTS` up, Student's 95% interval and one-sided p for its having `sign`."""
    values = values.dropna()
    summary = {"mean": values.mean(), "low": np.nan, "high": np.nan, "p": np.nan, "n_subjects": len(values)}
    if len(values) >= MIN_SUBJECTS and values.nunique() > 1:
        test = stats.ttest_1samp(values.to_numpy(), 0)
        summary["low"], summary["high"] = test.confidence_interval()
        summary["p"] = stats.t.sf(sign * test.statistic, test.df)
    return summary


def group_effects(subjects: pd.DataFrame) -> pd.DataFrame:
    """One row per measure that any subject has, with p corrected for their number."""
    present = [name for name in MEASURES if subjects[name].notna().any()]
    rows = [{"measure": name, **mean_over_subjects(subjects[name], _SIGNS[name])} for name in present]
    effects = pd.DataFrame(rows, columns=["measure", "mean", "low", "high", "p", "n_subjects"])
    return effects.assign(p=holm(effects["p"]))


def curves(trials: pd.DataFrame) -> pd.DataFrame:
    """Each answer's mean over subjects at each `level` of evidence, or of ambiguity for the pairs."""
    trials = _with_pair_geometry(trials)
    series = {
        "choice": (trials, "evidence", "choice"),
        "response_time": (trials, "evidence", "response_time"),
        "identical pairs": (trials[trials["distance"] == 0], "ambiguity", "same"),
        "different pairs": (trials[trials["distance"] > 0], "ambiguity", "same"),
    }
    points = []
    for name, (rows, x, y) in series.items():
        rows = rows.dropna(subset=y)
        means = rows.groupby([_levels(rows[x]), "subject"])[y].mean()
        points += [{"curve": name, "level": at, **mean_over_subjects(m)} for at, m in means.groupby(level=0)]
    return pd.DataFrame(points, columns=["curve", "level", "mean", "low", "high", "n_subjects"])


def report_shares(trials: pd.DataFrame) -> pd.DataFrame:
    """For each level of `evidence`, the `share` of reports in each tenth of the scale."""
    rows = trials.dropna(subset="report")
    edges = np.histogram_bin_edges(rows["report"], 10)
    middles = (edges[1:] + edges[:-1]) / 2
    binned = pd.cut(rows["report"], edges, labels=middles, include_lowest=True).astype(float)
    return binned.groupby(_levels(rows["evidence"])).value_counts(normalize=True).reset_index(name="share")


def write_behaviour(store: StoreWriter, all_trials: pd.DataFrame) -> None:
    trials = all_trials.dropna(subset="evidence").dropna(subset=ANSWERS, how="all")
    paused = trials["response_time"] > _PAUSE * trials.groupby("subject")["response_time"].transform("median")
    trials["response_time"] = trials["response_time"].mask(paused)
    subjects = measure_subjects(trials)
    effects = group_effects(subjects)
    store.write_table("subjects", subjects.reset_index())
    store.write_table("effects", effects)
    store.write_table("curves", curves(trials))
    store.write_table("reports", report_shares(trials))
    metrics = Metrics(store.attrs)
    for row in effects.to_dict("records"):
        metrics.enter([MEASURES[row["measure"]]], **{row["measure"]: with_interval(row, "mean")}, p=row["p"])
    notes = _notes(trials, subjects, len(all_trials) - len(trials), paused.sum())
    store.attrs.update(min_subjects=MIN_SUBJECTS, notes=notes + unused_columns(all_trials))


def _notes(trials: pd.DataFrame, subjects: pd.DataFrame, n_dropped: int, n_paused: int) -> list[str]:
    notes = [f"{n_dropped} rows have no evidence or no answer."] if n_dropped else []
    answered = trials.groupby("subject")[ANSWERS].count() > 0
    for measure, answer in MEASURES.items():
        if lacking := list(subjects.index[answered[answer] & subjects[measure].isna()]):
            notes.append(f"No {measure} for {', '.join(lacking)}: the stimuli or answers vary too little.")
    if n_paused:
        notes += [f"{n_paused} response times were left out, as over {_PAUSE} times their subject's median."]
    return notes


def _measure(trials: pd.DataFrame) -> dict[str, float]:
    def columns(*names: str) -> list[Array]:
        return list(trials[list(names)].dropna().to_numpy().T)

    found = {"slowing_ms": 1000 * measures.slowing(*columns("evidence", "response_time"))}
    fit = measures.fit_with_lapses(*columns("evidence", "choice"))
    found["slope"], found["intercept"], found["lapse"] = fit
    if trials["report"].notna().any():
        found["pull"] = measures.categorical_pull(*columns("evidence", "report"))
    if trials["same"].notna().any():
        found["ambiguity_effect"] = measures.ambiguity_effect(*columns("ambiguity", "distance", "same"))
    return found


def _with_pair_geometry(trials: pd.DataFrame) -> pd.DataFrame:
    """Add each pair's `ambiguity` (1 midway, 0 at the clearest stimulus) and `distance`, on that scale."""
    pair = trials[["evidence", "other_evidence"]]
    first, second = (pair / pair.abs().max(axis=None)).to_numpy().T
    # Rounded, since levels written with few decimals are not exactly evenly spaced.
    return trials.assign(
        ambiguity=(1 - np.abs(first + second) / 2).round(_PAIR_DECIMALS),
        distance=np.abs(first - second).round(_PAIR_DECIMALS),
    )


def _levels(values: pd.Series) -> pd.Series:
    """The values themselves, or their bins' means where they are too many to plot."""
    if values.nunique() <= _MAX_LEVELS:
        return values
    return values.groupby(pd.qcut(values, _MAX_LEVELS, duplicates="drop")).transform("mean")
