"""Reading a run's events."""

from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.study.stimuli import event_stimuli
from brainlayers.study.tables import numbers, read_table

SWEEPS = {
    "counterclockwise": ("wedge", 1),
    "clockwise": ("wedge", -1),
    "expanding": ("ring", 1),
    "contracting": ("ring", -1),
}
"""The trial types of a retinotopy: the stimulus, and whether its angle or eccentricity rises or falls."""


def read_events(
    path: Path, role: str, seconds: float, stimuli: pd.DataFrame | None
) -> tuple[pd.DataFrame, list[str]]:
    """The `onset`, `duration`, `name` and `period` of events in a run of that many seconds, and notes.

    `name` is the stimulus ID in a main run, and the trial type in others.
    """
    table = read_table(path, required=["onset", "duration"] + ["trial_type"] * (role != "main"))
    events = pd.DataFrame(
        {
            "onset": numbers(table, "onset", path),
            "duration": numbers(table, "duration", path),
            "name": event_stimuli(table, stimuli, path) if role == "main" else table["trial_type"],
            "period": numbers(table, "period", path)
            if role == "retinotopy" and "period" in table
            else np.nan,
        }
    )
    notes = []
    if unusable := int(events[["onset", "name"]].isna().any(axis=1).sum()):
        notes.append(f"Events without an onset or a name were left out: {unusable}.")
        events = events.dropna(subset=["onset", "name"])
    if role == "retinotopy":
        events = _sweep(events, path, seconds)
    if missing := int(events["duration"].isna().sum()):
        usual = np.nan_to_num(events["duration"].dropna().quantile(0.5))
        notes.append(f"Events without a duration were given {usual:g} s: {missing}.")
        events = events.fillna({"duration": usual})
    refuse(_timing_problems(events, path, seconds))
    return events.sort_values(["onset", "name"]), notes


def _sweep(events: pd.DataFrame, path: Path, seconds: float) -> pd.DataFrame:
    """The rows of the wedge or ring. One without a duration lasts to the end of the run."""
    sweep = events[events["name"].isin(SWEEPS)]
    if sweep["name"].nunique() != 1:
        raise InputError(
            f"{path} has the trial types {listing(events['name'].unique())}, but a retinotopy run needs "
            f"exactly one of {listing(SWEEPS)}."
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
