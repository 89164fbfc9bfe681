"""A study's stimuli.tsv, and finding the stimulus that an event names."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import pandas as pd

from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.study.tables import read_table

STIMULI_FILE = "stimuli.tsv"


def read_stimuli(folder: Path) -> pd.DataFrame:
    """stimuli.tsv as text, indexed by `stimulus_id`, in the file's order.

    `object` is always there: a stimulus without one is its own object. `stim_file`, relative to `folder`,
    is there if the study has images, and then every file exists.
    """
    table = _read_rows(folder)
    refuse(_problems(table, folder))
    return _by_id(table)


def known_stimuli(folder: Path) -> pd.DataFrame | None:
    """The stimuli that events may name, or None without a table.

    The table's own faults are left to `read_stimuli`, so that they do not hide those of the events.
    """
    if not (folder / STIMULI_FILE).exists():
        return None
    return _by_id(_read_rows(folder).dropna(subset="stimulus_id").drop_duplicates("stimulus_id"))


def require_listed(shown: Iterable[str], listed: pd.Index) -> None:
    """Refuse brain data about stimuli that the table does not list."""
    if unknown := sorted(set(shown) - set(listed)):
        raise InputError(
            f"The brain data name {listing(unknown)}, which {STIMULI_FILE} lacks. Add them there."
        )


def image_paths(stimuli: pd.DataFrame, folder: Path) -> list[Path]:
    if "stim_file" not in stimuli:
        raise InputError(f"{folder / STIMULI_FILE} has no stim_file column, so there are no images to show.")
    return [folder / file for file in stimuli["stim_file"]]


def event_stimuli(events: pd.DataFrame, stimuli: pd.DataFrame | None, path: Path) -> pd.Series:
    """The stimulus ID of each row of the events table read from `path`; missing where it names none.

    Events name their image in `stimulus_id`, `stim_file` or `trial_type`; the first of these that is
    filled in counts. Without a stimulus table, each distinct name is a stimulus.
    """
    choices = ("stimulus_id", "stim_file", "trial_type")
    column = next((name for name in choices if name in events and events[name].notna().any()), None)
    if column is None:
        raise InputError(f"{path} names no stimuli. Fill in one of the columns {listing(choices)}.")
    names = events[column].str.replace("\\", "/")
    if stimuli is None:
        return names
    found = names.map(_aliases(stimuli))
    unknown = names[names.notna() & found.isna()]
    if len(unknown):
        raise InputError(
            f"{path}, {events.index.name or 'row'} {listing(unknown.index)}: {STIMULI_FILE} has no "
            f"{listing(unknown.unique())}. Add the stimuli there, or write n/a under {column} for events "
            "that show none."
        )
    return found


def _read_rows(folder: Path) -> pd.DataFrame:
    table = read_table(folder / STIMULI_FILE, required=["stimulus_id"])
    if "stim_file" in table:
        table["stim_file"] = table["stim_file"].str.replace("\\", "/")
    return table


def _by_id(table: pd.DataFrame) -> pd.DataFrame:
    ids = table["stimulus_id"]
    return table.assign(object=table.get("object", ids).fillna(ids)).set_index("stimulus_id")


def _aliases(stimuli: pd.DataFrame) -> dict[str, str]:
    aliases = {}
    if "stim_file" in stimuli:
        files = stimuli["stim_file"].dropna().drop_duplicates(keep=False)
        for stimulus, file in files.items():
            # BIDS gives stim_file relative to the folder `stimuli`.
            aliases[file] = aliases[PurePosixPath(file).as_posix().removeprefix("stimuli/")] = stimulus
    return aliases | {stimulus: stimulus for stimulus in stimuli.index}


def _problems(table: pd.DataFrame, folder: Path) -> list[str]:
    path = folder / STIMULI_FILE
    ids = table["stimulus_id"]
    problems = [f"{path}, line {line}: stimulus_id is empty." for line in ids.index[ids.isna()]]
    if table.empty:
        problems.append(f"{path} lists no stimuli.")
    for stimulus, rows in ids[ids.duplicated(keep=False)].groupby(ids):
        problems.append(f"{path}, lines {listing(rows.index)}: '{stimulus}' is listed twice. Keep one row.")
    for line, file in table.get("stim_file", {}).items():
        if pd.isna(file):
            problems.append(f"{path}, line {line}: stim_file is empty.")
        elif not (folder / file).is_file():
            problems.append(f"{path}, line {line}: there is no image '{file}' under {folder}.")
    return problems
