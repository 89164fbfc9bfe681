"""From a run's events table to its trials, and the stretches of the recording to avoid."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing
from brainlayers.meg.features import feature_columns
from brainlayers.meg.preprocess.trials import with_stimuli
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.study.files.stimuli import NAMING_COLUMNS, identify
from brainlayers.study.files.tables import column_name, numbers, read_table
from brainlayers.study.listing.events import is_of_type, just_after_the_end, written_twice

BAD_SPAN = re.compile(r"(?i)bad(?:$|[_ ])")
# As MNE, EEGLAB and BrainVision mark the place where two stretches of recording were joined.
JOIN = re.compile(r"(?i)(?:(?:edge|bad)[_ ])?boundary$|edge$|new segment|bad_acq_skip")
_MARKER = re.compile(
    r"(?i)(?:.*[-_ /])?(?:run|block|exp(?:eriment)?|rec(?:ording)?|session|task)?"
    r"(?:start|begin|end|pause|break|resume|instructions?|marker)(?:[-_ ].*|run|block|\d+)?"
    r"|(?:run|block|exp(?:eriment)?|rec(?:ording)?)[-_ ]?stop|(?:sync|comment/|impedance|time 0).*"
)
_TRIGGER_CODE = re.compile(r"(?i)(?:stimulus/)?s? *\d+(?:\.0)?|trigger.*|status")
_MOST_MARKERS = 0.15
# In BIDS events these describe the trigger, though in the metadata of epochs they could mean anything.
_TRIGGER_COLUMNS = ["duration", "value", "trigger", "channel", "ch_names", "hed"]
_TYPE_COLUMNS = ["trial_type", "value", "type", "event_type"]
_MOST_CODES = 20
_LONGEST_RESPONSE = 30.0
_FILLS_THE_RUN = 0.8


@dataclass(frozen=True)
class Events:
    trials: pd.DataFrame
    """In order of onset. `onset` and `response_time` are numbers, in seconds of the real stimulus."""
    bad_spans: Array
    """spans × (start, stop), in seconds: the rows whose type starts with `bad`."""
    joins: Array
    """When the recording was interrupted, in seconds."""
    ignored: Counter[str]
    """Rows that could have been trials, by reason."""


def read_events(
    path: Path, stimuli: pd.DataFrame | None, seconds: float, rate: float, study: MegStudy
) -> Events:
    """The events of a run that lasts `seconds`, at `rate` samples a second."""
    table = read_table(path, required=["onset"])
    naming = [*NAMING_COLUMNS, *map(column_name, filter(None, [study.stimulus_column]))]
    if "value" in table and not table.filter(NAMING_COLUMNS).notna().any(axis=None):
        table["trial_type"] = table["value"]
    for column in {"onset", "duration", "response_time"} & set(table):
        in_samples = study.onset_unit == "samples" and column != "response_time"
        table[column] = numbers(table, column, path) / (rate if in_samples else 1)
    late = just_after_the_end(table["onset"], seconds)
    _check_seconds(table[~late], seconds, path)
    ignored = Counter(
        {"no onset": int(table["onset"].isna().sum()), "after the end of the run": int(late.sum())}
    )
    table = table[~late].dropna(subset="onset").sort_values("onset", kind="stable")

    types = table.reindex(columns=_TYPE_COLUMNS).astype("str")
    kind, bad, join = types["trial_type"], *(_any_match(types, pattern) for pattern in (BAD_SPAN, JOIN))
    response = is_of_type(kind, study.response_types)
    wanted = ~(bad | response | join)
    if study.trial_types is not None:
        chosen = is_of_type(kind, study.trial_types)
        ignored["not among trial_types"] = int((wanted & ~chosen).sum())
        wanted = chosen
    else:
        markers = stray_markers(table[wanted], stimuli, naming)
        ignored.update(f"marker '{name}'" for name in kind[markers])
        wanted &= ~table.index.isin(markers)
        if (named := wanted & table.filter(naming).notna().any(axis=1)).any():
            ignored["no trial_type"], wanted = int((wanted & ~named).sum()), named
    if not wanted.any():
        raise InputError(
            f"{path} has no trials. Its trial types are {listing(kind.dropna().unique())}: name those that "
            "start a trial in the study's meg.trial_types."
        )

    unused = [title for title in _TRIGGER_COLUMNS if title not in naming]
    if "value" in unused and "value" in table and _codes_conditions(table[wanted], naming):
        # As text, since codes are classes and not amounts.
        table["value"] = "code " + table["value"]
        unused.remove("value")
    trials = _one_row_each(table[wanted].drop(columns=unused, errors="ignore"), naming, ignored, path)
    trials = _with_responses(trials, table[response & ~wanted])
    trials["onset"] += study.trigger_delay
    if "response_time" in trials:
        trials["response_time"] -= study.trigger_delay
    spans = table.reindex(columns=["onset", "duration"]).fillna(0).to_numpy(float).cumsum(axis=1)
    # A boundary's duration is how much was cut out, so only its onset counts.
    joins = np.append(spans[join, 0], spans[join & bad, 1])
    return Events(with_stimuli(trials, stimuli, path, study), spans[bad], joins, +ignored)


def _codes_conditions(trials: pd.DataFrame, naming: list[str]) -> bool:
    """Whether `value` tells apart trials that have the same names, as where every type is `stimulus`."""
    names = trials.filter(naming)
    more = len(names.join(trials["value"].dropna(), how="inner").drop_duplicates()) > len(
        names.drop_duplicates()
    )
    return more and trials["value"].nunique() <= _MOST_CODES


def counts_samples(table: pd.DataFrame, n_samples: int, rate: float, path: Path) -> bool:
    """Whether the onsets of a run's events can only be samples: neither seconds, nor milliseconds."""
    onsets = numbers(table, "onset", path).dropna()
    if onsets.empty or (onsets % 1).any() or not n_samples / rate < onsets.max() <= n_samples:
        return False
    if "sample" in table and table["sample"].notna().any():
        return bool((numbers(table, "sample", path) - onsets).abs().max() <= 1)
    might_be_ms = rate > 1000 and onsets.max() / 1000 <= n_samples / rate
    return bool(onsets.max() > _FILLS_THE_RUN * n_samples and not might_be_ms)


def stray_markers(rows: pd.DataFrame, stimuli: pd.DataFrame | None, naming: list[str]) -> pd.Index:
    """The rows that are no trials: few, named like `block_start` or `Sync On`, and without an image."""
    kind = rows.reindex(columns=["trial_type"])["trial_type"].astype("str")
    stray = kind.str.fullmatch(_MARKER)
    if stimuli is not None and (listed := identify(kind.dropna().unique(), stimuli)):
        # Among the names of images, a bare trigger code is no image that the table forgot.
        stray |= kind.str.fullmatch(_TRIGGER_CODE) & (not any(map(_TRIGGER_CODE.fullmatch, listed)))
        stray &= ~kind.isin(listed)
    stray &= rows.filter([title for title in naming if title != "trial_type"]).isna().all(axis=1)
    return rows.index[stray & (kind.map(kind.value_counts()) <= _MOST_MARKERS * len(rows))]


def _any_match(types: pd.DataFrame, pattern: re.Pattern[str]) -> pd.Series:
    return types.apply(lambda column: column.str.match(pattern)).any(axis=1)


def _one_row_each(trials: pd.DataFrame, naming: list[str], ignored: Counter[str], path: Path) -> pd.DataFrame:
    """Two rows at one onset cut the same epoch, which a decoder would meet again among its test trials."""
    labels = trials[list({*feature_columns(trials).columns, *trials.filter(naming).columns})]
    twice = written_twice(trials["onset"], labels)
    ignored["written twice"] = int(twice.sum())
    trials = trials[~twice]
    moments = (~written_twice(trials["onset"], trials[[]])).cumsum()
    if "trial_type" in trials:
        # A type that comes once, and at the very moment of a usual trial, marks something else.
        once = ~trials["trial_type"].duplicated(keep=False)
        markers = once & (~once).groupby(moments).transform("any")
        ignored.update(f"marker '{name}'" for name in trials["trial_type"][markers])
        trials, moments = trials[~markers], moments[~markers]
    if len(clashing := trials["onset"][moments.duplicated(keep=False)]):
        raise InputError(
            f"{path}, line {listing(clashing.index)}: different rows share the onset {clashing.iloc[0]:g}. "
            "Give each trial one row, or name the types that start a trial in the study's meg.trial_types."
        )
    return trials


def _check_seconds(table: pd.DataFrame, seconds: float, path: Path) -> None:
    if len(late := table["onset"][table["onset"] > seconds]):
        raise InputError(
            f"{path}, line {listing(late.index)}: the onset {late.iloc[0]:g} is past the end of the run, "
            f"at {seconds:.1f} s. Give onsets in seconds from its first sample, not in ms. If they count "
            "samples, set the study's meg.onset_unit to samples."
        )
    if "response_time" in table and (typical := table["response_time"].median()) > _LONGEST_RESPONSE:
        raise InputError(f"{path}: response_time is typically {typical:g}. Give it in seconds.")


def _with_responses(trials: pd.DataFrame, responses: pd.DataFrame) -> pd.DataFrame:
    """Each trial takes the first response that comes before the next trial."""
    if responses.empty:
        return trials
    before = np.searchsorted(trials["onset"], responses["onset"]) - 1
    first = responses.assign(trial=before)[before >= 0].drop_duplicates("trial")
    first.index = trials.index[first["trial"]]
    found = {"response_time": first["onset"] - trials["onset"], "response": first["trial_type"]}
    return trials.assign(
        **{title: trials[title].fillna(new) if title in trials else new for title, new in found.items()}
    )
