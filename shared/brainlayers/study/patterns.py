"""One subject's responses in one ROI, as the response store holds them."""

import numpy as np
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import listing
from brainlayers.numerics.run_splits import pack_runs, split_runs

MIN_UNITS = 2


def from_repeats(values: Array, stimuli: list[str]) -> xr.Dataset:
    """Responses, halves and repeats from stimuli × units × repeats, in which NaN marks a missing repeat.

    A stimulus's repeats go to the two halves in turn.
    """
    repeats = np.moveaxis(np.where(np.isfinite(values), values, np.nan), 2, 0)
    present = ~np.isnan(repeats)
    data = xr.Dataset(
        {"responses": (("stimulus", "unit"), _mean_where(repeats, present))},
        {"stimulus": stimuli, "unit": np.arange(values.shape[1])},
    )
    turn = np.cumsum(present, axis=0, dtype=np.int32)
    if turn.max(initial=0) > 1:
        halves = [_mean_where(repeats, present & (turn % 2 == parity)) for parity in (1, 0)]
        data["halves"] = ("half", "stimulus", "unit"), np.array(halves)
        data["repeats"] = ("repeat", "stimulus", "unit"), repeats
    return data


def from_runs(values: Array, runs: Array, stimuli: list[str]) -> xr.Dataset:
    """As `from_repeats`, and with `shown`, where stimuli × repeats `runs` numbers each response's run.

    As from BOLD, the halves and the repeats share no run, and a stimulus's repeats within a run count as one.
    """
    trials = np.moveaxis(np.where(np.isfinite(values), values, np.nan), 2, 0)
    present, numbers = ~np.isnan(trials), np.unique(runs[runs >= 0])
    shown = np.array([(runs == number).any(axis=1) for number in numbers], bool).reshape(-1, len(stimuli))

    def mean_of(chosen: Array) -> Array:
        return _mean_where(trials, present & np.isin(runs.T, chosen)[..., None])

    data = xr.Dataset(
        {"responses": (("stimulus", "unit"), mean_of(numbers)), "shown": (("run", "stimulus"), shown)},
        {"stimulus": stimuli, "unit": np.arange(values.shape[1])},
    )
    if shown.sum(axis=0).max() > 1:
        sides = split_runs(shown)
        data["halves"] = ("half", "stimulus", "unit"), [mean_of(numbers[sides == side]) for side in (0, 1)]
        data["repeats"] = ("repeat", "stimulus", "unit"), [mean_of(numbers[own]) for own in pack_runs(shown)]
    return data


def runs_of_repeats(data: xr.Dataset) -> Array:
    """repeats × stimuli: the run of each of `repeats`, or −1. Without `shown`, a repeat counts as one run."""
    present = data["repeats"].notnull().any("unit").transpose("repeat", "stimulus").values
    runs = np.where(present, np.arange(len(present))[:, None], -1)
    if "shown" in data:
        shown = data["shown"].transpose("run", "stimulus").values
        for repeat, group in zip(runs, pack_runs(shown), strict=False):
            for run in group:
                repeat[shown[run] & (repeat >= 0)] = run
    return runs


def usable(data: xr.Dataset, place: str, notes: list[str]) -> xr.Dataset | None:
    """`data` in order of stimulus ID, less stimuli with no response and units that are constant or NaN.

    None if too little is left to form patterns. Whatever is dropped is named in `notes`.
    """
    data = data.sortby("stimulus")
    shown = np.isfinite(data["responses"].values).any(axis=1)
    if shown.any() and not shown.all():
        missing = data["stimulus"].values[~shown]
        notes.append(f"{place}: no response to {len(missing)} of {len(shown)} stimuli ({listing(missing)}).")
        data = data.isel(stimulus=shown)
    responses = data["responses"].values
    good = np.isfinite(responses).all(axis=0) & (responses != responses[:1]).any(axis=0)
    if not good.all():
        dropped = data["unit"].values[~good]
        notes.append(
            f"{place}: {len(dropped)} of {len(good)} units are constant or NaN, and are left out "
            f"(unit {listing(dropped)})."
        )
    if good.sum() < MIN_UNITS:
        notes.append(
            f"{place} is left out: a pattern needs {MIN_UNITS} usable units, and it has {good.sum()}."
        )
        return None
    return data.isel(unit=good)


def _mean_where(values: Array, chosen: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.sum(values, axis=0, where=chosen, dtype=float) / chosen.sum(axis=0)
