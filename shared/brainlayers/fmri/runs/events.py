"""Reading a run's events."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.fmri.runs.files import BoldFile
from brainlayers.fmri.runs.settings import BoldStudy
from brainlayers.study.files.stimuli import event_stimuli
from brainlayers.study.files.tables import numbers, read_table
from brainlayers.study.listing.events import (
    find_condition_column,
    find_stimulus_column,
    finer_columns,
    is_of_type,
    just_after_the_end,
    only_kinds,
    require_column,
    written_twice,
)

SWEEPS = {
    "counterclockwise": ("wedge", 1),
    "clockwise": ("wedge", -1),
    "expanding": ("ring", 1),
    "contracting": ("ring", -1),
}
"""The trial types of a retinotopy: the stimulus, and whether its angle or eccentricity rises or falls."""
SETTINGS = {"main": "bold.stimulus_column", "localizer": "bold.localizer_column"}


class EventReader:
    """Reads the events of a subject's runs, whose tables together show which column names what was shown."""

    def __init__(self, runs: Mapping[BoldFile, str], stimuli: pd.DataFrame | None, study: BoldStudy) -> None:
        self._stimuli, self._study = stimuli, study
        self._tables = {
            role: readable_tables(file for file in runs if runs[file] == role) for role in SETTINGS
        }
        self._found: dict[str, str] = {}

    def read(self, file: BoldFile, role: str, seconds: float) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
        """The events of a run of that many seconds, its other rows, and notes.

        Both have `onset`, `duration` and `name`. The events' name is the stimulus ID in a main run and the
        condition in others, and they have a `period`. The other rows are named by their kind.
        """
        path = _events_file(file)
        table = self._tables.get(role, {}).get(path)
        if table is None:
            table = _read(path)
        rows = pd.DataFrame({title: numbers(table, title, path) for title in ("onset", "duration")})
        rows["period"] = (
            numbers(table, "period", path) if role == "retinotopy" and "period" in table else np.nan
        )
        rows["name"], rows["other"] = self._names(table, role, path)
        if role == "retinotopy":
            rows = _sweep(rows, path, seconds)
        rows, notes = _usable(rows, path, seconds)
        rows = rows.sort_values(["onset", "name"])
        others = rows[rows["other"]][["onset", "duration", "name"]]
        if len(others):
            notes.append(f"Rows without an image or condition were taken as nuisance events: {len(others)}.")
        return rows[~rows["other"]][["onset", "duration", "name", "period"]], others, notes

    def _names(self, table: pd.DataFrame, role: str, path: Path) -> tuple[pd.Series, pd.Series]:
        """Each row's name, and whether it is one of the other rows."""
        kinds = table.reindex(columns=["trial_type"])["trial_type"].astype("str")
        if role == "retinotopy":
            return table.get(sweep_column(table), kinds), pd.Series(False, table.index)
        column = self._column(table, role, path)
        names, other = table[column], table[column].isna()
        if role == "main":
            listed = [] if self._stimuli is None else self._stimuli.index
            other |= is_of_type(kinds, self._study.nuisance_types) & ~kinds.isin(listed)
            try:
                names = event_stimuli(table[~other], self._stimuli, path, column)
            except InputError as error:
                raise InputError(f"{error} Or list their trial_type under `bold.nuisance_types`.") from error
        # Catch trials that name different pictures have different responses.
        own = (kinds.fillna("") + " " + table[column].mask(table[column] == kinds).fillna("")).str.strip()
        return names.reindex(table.index).mask(other, own.replace("", "unnamed")), other

    def _column(self, table: pd.DataFrame, role: str, path: Path) -> str:
        if given := self._study.stimulus_column if role == "main" else self._study.localizer_column:
            return require_column(table, given, path, SETTINGS[role])
        if role not in self._found:
            self._found[role] = find_column(self._tables[role], role, self._stimuli)
        return (
            self._found[role]
            if self._found[role] in table
            else find_column({path: table}, role, self._stimuli)
        )


def find_column(tables: Mapping[Path, pd.DataFrame], role: str, stimuli: pd.DataFrame | None) -> str:
    """The column that names the images of `main` runs, or the conditions of `localizer` runs."""
    (path, first), events, setting = next(iter(tables.items())), list(tables.values()), SETTINGS[role]
    if role == "main":
        column = find_stimulus_column(events, stimuli, path, setting)
    else:
        column = find_condition_column(events, path, setting)
    if column is None:
        raise InputError(
            f"{path} does not say what was shown. Name the column that does, among {listing(first)}, under "
            f"`{setting}`, or add one called trial_type."
        )
    if (
        column == "trial_type"
        and stimuli is None
        and only_kinds(events)
        and (finer := finer_columns(events, column))
    ):
        raise InputError(
            f"{path}: trial_type seems to give kinds of trial, and not what was shown. Name the column that "
            f"does, among {listing([column, *finer])}, under `{setting}`."
        )
    return column


def readable_tables(files: Iterable[BoldFile]) -> dict[Path, pd.DataFrame]:
    """The events of those runs that have sound ones. The others are refused when their run is read."""
    tables = {}
    for file in files:
        with suppress(InputError):
            path = _events_file(file)
            tables[path] = _read(path)
    return tables


def sweep_column(table: pd.DataFrame) -> str | None:
    """The column of a retinotopy's events that names its wedge or ring."""
    return next((str(title) for title in table if table[title].isin(SWEEPS).any()), None)


def _events_file(file: BoldFile) -> Path:
    if not (path := file.nearest("events", ".tsv")):
        raise InputError(
            f"{file.path} has no {file.run}_events.tsv. Add it, or move the run out of the study."
        )
    return path


def _read(path: Path) -> pd.DataFrame:
    return read_table(path, required=["onset", "duration"])


def _usable(rows: pd.DataFrame, path: Path, seconds: float) -> tuple[pd.DataFrame, list[str]]:
    # Sessions often log what happens before the first volume or after the last, and that is no trial.
    outside = rows["other"] & (rows["onset"].abs() >= seconds)
    reasons = {
        "Events without an onset": rows["onset"].isna(),
        "Events that were written twice": written_twice(rows["onset"], rows[["name", "other"]]),
    }
    rows = rows[~np.any(list(reasons.values()), axis=0)]
    late = just_after_the_end(rows["onset"][~rows["other"]], seconds).reindex(rows.index, fill_value=False)
    reasons["Events after the last volume"] = late | outside[rows.index]
    rows = rows[~reasons["Events after the last volume"]]
    notes = [f"{reason} were left out: {marked.sum()}." for reason, marked in reasons.items() if marked.any()]
    if missing := int(rows["duration"].isna().sum()):
        usual = np.nan_to_num(rows["duration"][~rows["other"]].dropna().quantile(0.5))
        notes.append(f"Events without a duration were given {usual:g} s: {missing}.")
        rows = rows.fillna({"duration": usual})
    refuse(_timing_problems(rows[~rows["other"]], path, seconds))
    return rows, notes


def _sweep(events: pd.DataFrame, path: Path, seconds: float) -> pd.DataFrame:
    """The rows of the wedge or ring. One without a duration lasts to the end of the run."""
    sweep = events[events["name"].isin(SWEEPS)]
    if sweep["name"].nunique() != 1:
        raise InputError(
            f"{path} has the trial types {listing(events['name'].dropna().unique())}, but a retinotopy run "
            f"needs exactly one of {listing(SWEEPS)}."
        )
    return sweep.fillna({"duration": seconds - sweep["onset"].clip(lower=0)})


def _timing_problems(events: pd.DataFrame, path: Path, seconds: float) -> list[str]:
    if events.empty:
        return [f"{path} has no event with an onset and a name."]
    wrong = {
        "onset": events["onset"].abs() >= seconds,
        # A last block may outlast its run by a little.
        "duration": ~events["duration"].between(0, 1.5 * seconds),
        "period": (events["period"] <= 0) | (events["period"] > seconds),
    }
    return [
        f"{path}, line {listing(events.index[rows])}: {column} is {events[column][rows].iloc[0]:g}, which "
        f"does not fit in a run of {seconds:g} s. Give seconds, not milliseconds, and check the TR."
        for column, rows in wrong.items()
        if rows.any()
    ]
