"""A study's stimuli and responses as labelled samples for the classifier."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.categories.settings import Units
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse, spelling_hint
from brainlayers.study.files.stimuli import STIMULI_FILE, read_stimuli
from brainlayers.study.patterns import runs_of_repeats

_POOL = "the pooled subjects"


def read_categories(folder: Path) -> pd.DataFrame:
    """The `object` and `category` of each stimulus of a study. The category may be missing."""
    stimuli, path = read_stimuli(folder), folder / STIMULI_FILE
    if "category" not in stimuli:
        raise InputError(
            f"{path} has no column 'category' to decode.{spelling_hint('category', stimuli)} "
            "Add it, or take the study off run.categories and run.layer_categories."
        )
    refuse(
        f"{path} puts the object '{name}' in the categories {listing(found)}. Give its images the same one."
        for name, found in stimuli.dropna(subset="category").groupby("object")["category"].unique().items()
        if len(found) > 1
    )
    return stimuli[["object", "category"]]


def decodable(stimuli: pd.DataFrame, units: Units, notes: list[str]) -> pd.DataFrame:
    """The stimuli that can take part. The others are named in `notes`."""
    if len(unlabelled := stimuli.index[stimuli["category"].isna()]):
        notes.append(f"Stimuli with no category are left out: {listing(sorted(unlabelled))}.")
    n_objects = stimuli.groupby("category")["object"].nunique()
    lone = n_objects.index[(n_objects == 1) & (units == "objects")]
    if len(lone):
        notes.append(f"Categories with one object, which cannot be held out, are left out: {listing(lone)}.")
    return stimuli[stimuli["category"].isin(n_objects.index.difference(lone))]


def roi_samples(patterns: Mapping[str, xr.Dataset], units: Units, *, pool: bool) -> dict[str, pd.DataFrame]:
    """By subject, tables of samples × voxels, indexed as `CategoryDesign.samples`. `pool` joins them."""
    if units == "objects":
        tables = {subject: data["responses"].to_pandas() for subject, data in patterns.items()}
    else:
        tables = {
            subject: _by_run(data["repeats"], _POOL if pool else subject)
            for subject, data in patterns.items()
            if "repeats" in data
        }
    return {_POOL: pd.concat(tables, axis=1, join="inner", ignore_index=True)} if pool and tables else tables


def shown_in_runs(patterns: Mapping[str, xr.Dataset], subject: str, stimuli: pd.Index) -> list[Array]:
    """runs × `stimuli` of the subject, or of each one in a pool, as far as their runs are known."""
    members = _members(patterns, subject)
    return [data["shown"].sel(stimulus=stimuli).values for data in members if "shown" in data]


def recorded_in(patterns: Mapping[str, xr.Dataset], subject: str, samples: pd.Index) -> pd.Series:
    """For `samples` of a table by run, a label that is the same for those that come from the same runs."""
    runs = [
        runs_of_repeats(data)[
            samples.get_level_values("run"),
            data.indexes["stimulus"].get_indexer(samples.get_level_values("stimulus")),
        ]
        for data in _members(patterns, subject)
        if "repeats" in data
    ]
    return pd.Series(list(map(str, np.transpose(runs))), samples)


def _members(patterns: Mapping[str, xr.Dataset], subject: str) -> list[xr.Dataset]:
    return list(patterns.values()) if subject == _POOL else [patterns[subject]]


def _by_run(repeats: xr.DataArray, subject: str) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(
        [[subject], range(len(repeats)), repeats["stimulus"].values], names=["subject", "run", "stimulus"]
    )
    values = repeats.values.reshape(len(index), -1)
    # A unit that missed a repeat stands at its overall mean, which says nothing of the category.
    filled = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    return pd.DataFrame(filled, index)[~np.isnan(values).all(axis=1)]
