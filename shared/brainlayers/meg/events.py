"""From a run's events, or the metadata of epochs, to a table of trials and their features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.meg.settings import MegStudy
from brainlayers.study.features import spoilt_amounts, typed
from brainlayers.study.stimuli import STIMULI_FILE, event_stimuli, known_stimuli
from brainlayers.study.tables import column_name, numbers, read_table

_NAMING = ["stimulus_id", "stim_file", "trial_type"]
_KEPT = ["run", "block", "onset", "response_time", "stimulus_id"]
_NOT_FEATURES = {*_KEPT, "subject", "session", "trial", "sample", "onset_sample", "stim_file"}
# In BIDS events these describe the trigger, though in the metadata of epochs they could mean anything.
_TRIGGER_COLUMNS = ["duration", "value", "trigger", "channel", "ch_names", "hed"]
_LONGEST_RESPONSE = 30.0


@dataclass(frozen=True)
class Events:
    trials: pd.DataFrame
    """In order of onset. `onset` and `response_time` are numbers, in seconds of the real stimulus."""
    bad_spans: Array
    """spans × (start, stop), in seconds: the rows whose type starts with `bad`."""
    ignored: Counter[str]
    """Rows that could have been trials, by reason."""


def read_events(path: Path, folder: Path, seconds: float, study: MegStudy) -> Events:
    """The events of a run that lasts `seconds`, in the study at `folder`."""
    table = read_table(path, required=["onset"])
    if "value" in table and not table.filter(_NAMING).notna().any(axis=None):
        table["trial_type"] = table["value"]
    for column in {"onset", "duration", "response_time"} & set(table):
        table[column] = numbers(table, column, path)
    _check_seconds(table, seconds, path)
    ignored = Counter({"no onset": int(table["onset"].isna().sum())})
    table = table.dropna(subset="onset").sort_values("onset", kind="stable")

    kind = table.reindex(columns=["trial_type"])["trial_type"].astype("str")
    bad = kind.str.match(r"(?i)bad($|[_ ])")
    response = _matches(kind, study.response_types)
    wanted = ~(bad | response | kind.str.match(r"(?i)edge boundary|boundary$|new segment"))
    if study.trial_types is not None:
        wanted = _matches(kind, study.trial_types)
    elif (named := table.filter(_NAMING).notna().any(axis=1)).any():
        ignored["no trial_type"] = int((~named).sum())
        wanted &= named
    if not wanted.any():
        raise InputError(
            f"{path} has no trials. Its trial types are {listing(kind.dropna().unique())}: name those that "
            "start a trial in the study's meg.trial_types."
        )

    trials = _with_responses(table[wanted], table[response & ~wanted])
    trials = trials.drop(columns=_TRIGGER_COLUMNS, errors="ignore")
    trials["onset"] += study.trigger_delay
    if "response_time" in trials:
        trials["response_time"] -= study.trigger_delay
    spans = table.reindex(columns=["onset", "duration"])[bad].fillna(0).to_numpy(float).cumsum(axis=1)
    return Events(with_stimuli(trials, folder, path), spans, +ignored)


def with_stimuli(trials: pd.DataFrame, folder: Path, path: Path) -> pd.DataFrame:
    """`trials`, read from `path`, with the further columns of stimuli.tsv if they name stimuli."""
    refuse(spoilt_amounts(_features(trials), path))
    named = trials.rename(columns=column_name).filter(_NAMING).dropna(axis=1, how="all")
    if named.empty or (stimuli := known_stimuli(folder)) is None:
        return trials
    refuse(spoilt_amounts(_features(stimuli), folder / STIMULI_FILE))
    # Whole numbers in the metadata of epochs turn into floats beside a missing one.
    names = named.convert_dtypes().astype("str")
    if (stimuli["object"] == stimuli.index).all():
        del stimuli["object"]
    trials = trials.assign(stimulus_id=event_stimuli(names, stimuli, path))
    further = stimuli.drop(columns=list(map(column_name, trials)), errors="ignore")
    return trials.join(further, on="stimulus_id")


def split_columns(trials: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The bookkeeping and the candidate features, as `EpochStore` describes them."""
    features = {title: typed(column) for title, column in _features(trials).items()}
    own = {column_name(title): trials[title] for title in trials}
    books = pd.DataFrame({title: own[title] for title in _KEPT if title in own}, index=trials.index)
    for title in ("run", "block"):
        books[title] = books[title].astype("str").fillna("1") if title in books else "1"
    books["block"] = books["run"] + "/" + books["block"]
    return books.filter(_KEPT), pd.DataFrame(features, index=trials.index).dropna(axis=1, how="all")


def _features(table: pd.DataFrame) -> pd.DataFrame:
    return table[[title for title in table if column_name(title) not in _NOT_FEATURES]]


def _check_seconds(table: pd.DataFrame, seconds: float, path: Path) -> None:
    if len(late := table["onset"][table["onset"] > seconds]):
        raise InputError(
            f"{path}, line {listing(late.index)}: the onset {late.iloc[0]:g} is past the end of the run, "
            f"at {seconds:.1f} s. Give onsets in seconds from its first sample, not in ms or samples."
        )
    if "response_time" in table and (typical := table["response_time"].median()) > _LONGEST_RESPONSE:
        raise InputError(f"{path}: response_time is typically {typical:g}. Give it in seconds.")


def _matches(kinds: pd.Series, names: Sequence[str]) -> pd.Series:
    return (kinds.str.lower() + "/").str.startswith(tuple(f"{name.lower()}/" for name in names))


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
