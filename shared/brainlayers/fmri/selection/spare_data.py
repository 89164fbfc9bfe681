"""Setting aside the least data that can tell reliable voxels from noise.

Every object gives up as much as every other, so that none becomes noisier than the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.fmri.selection.settings import SelectionSettings
from brainlayers.numerics.glm.design import project_out
from brainlayers.numerics.reliability import run_baselines
from brainlayers.study.patterns import from_runs, runs_of_repeats


@dataclass(frozen=True)
class SpareImages:
    """Some views of each object, with all of their repeats."""

    stimuli: list[str]
    share: float

    def __str__(self) -> str:
        return f"{len(self.stimuli)} images of objects that have other images"

    def split(self, data: xr.Dataset) -> tuple[Array, xr.Dataset]:
        """The spare halves, 2 × stimuli × units, and the remaining data."""
        spare = data.sel(stimulus=self.stimuli)
        # The remaining images come from the same runs, so their baselines must not sway the selection.
        halves = project_out(run_baselines(spare["shown"].values), spare["halves"].values)
        return halves, data.drop_sel(stimulus=self.stimuli)


@dataclass(frozen=True)
class SpareRepeats:
    """The first two repeats of every stimulus."""

    share: float

    def __str__(self) -> str:
        return "the first two repeats of every stimulus"

    def split(self, data: xr.Dataset) -> tuple[Array, xr.Dataset]:
        """The spare halves, 2 × stimuli × units, and responses made anew from the remaining repeats."""
        repeats, runs = data["repeats"].values, runs_of_repeats(data)
        turn = np.cumsum(runs >= 0, axis=0) * (runs >= 0)
        halves = np.array([repeats.sum(axis=0, where=(turn == number)[..., None]) for number in (1, 2)])
        # Other stimuli's remaining repeats may come from these runs, whose baselines must have no say.
        spare_runs = np.where(turn <= 2, runs, -1)
        shown = np.array([(spare_runs == run).any(axis=0) for run in range(spare_runs.max() + 1)])
        remaining = np.where(turn > 2, runs, -1)
        rest = from_runs(np.moveaxis(repeats, 0, 2), remaining.T, list(data["stimulus"].values))
        return project_out(run_baselines(shown), halves), rest.assign_coords(unit=data["unit"].values)


Spare = SpareImages | SpareRepeats


def find_spare(
    subjects: Sequence[xr.Dataset], objects: pd.Series, settings: SelectionSettings
) -> Spare | None:
    """A way to set data aside in all `subjects` alike, or None if the design allows neither.

    Each dataset is any one ROI of its subject. `objects` maps stimulus IDs to objects.
    """
    if not all("halves" in data for data in subjects):
        return None
    # Images come first, because single repeats are not denoised.
    options = [_spare_images(subjects, objects, settings), _spare_repeats(subjects, settings)]
    return next((spare for spare in options if spare and spare.share <= settings.max_share), None)


def _spare_images(
    subjects: Sequence[xr.Dataset], objects: pd.Series, settings: SelectionSettings
) -> SpareImages | None:
    in_halves = pd.concat(
        [data["halves"].notnull().all(["half", "unit"]).to_series() for data in subjects], axis=1
    )
    common = in_halves.dropna().sort_index()
    n_views = objects[common.index].value_counts()
    candidates = objects[common.index[common.all(axis=1)]].sample(frac=1, random_state=settings.seed)
    turn = candidates.groupby(candidates).cumcount()
    turn = turn[turn < candidates.map(n_views) - 1]
    if len(turn) < settings.min_stimuli:
        return None
    chosen = turn.index[turn <= turn.sort_values().iloc[settings.min_stimuli - 1]]
    return SpareImages(sorted(chosen), len(chosen) / in_halves.count().min())


def _spare_repeats(subjects: Sequence[xr.Dataset], settings: SelectionSettings) -> SpareRepeats | None:
    counts = [data["repeats"].notnull().all("unit").sum("repeat").values for data in subjects]
    # Two repeats must remain, for the halves of the noise ceiling.
    if any(len(count) < settings.min_stimuli or count.min() < 4 for count in counts):
        return None
    return SpareRepeats(max(2 / count.mean() for count in counts))
