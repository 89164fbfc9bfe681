"""The responses to be predicted, with their noise ceilings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import orth

from brainlayers.analyses.encoding.model.correlation import column_correlations
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.numerics.baselines import runs_go_with_categories, shared_baselines
from brainlayers.numerics.glm.design import project_out
from brainlayers.numerics.reliability import run_baselines
from brainlayers.numerics.stats.shuffles import OBJECTS_PER_FOLD, null_order
from brainlayers.study.files.stimuli import require_listed
from brainlayers.study.response_store import ResponseStore

MIN_OBJECTS = 2 * OBJECTS_PER_FOLD
ONLY_RDMS = (
    "has only RDMs, and encoding predicts the responses of single voxels or units. Add responses/ or BOLD "
    "runs to the study, or take it out of run.encoding."
)
_MIN_REPEATED = 4
_ROUNDING = 1e-6


@dataclass(frozen=True)
class VoxelReliability:
    ceilings: Array
    """voxels, from `noise_ceilings`."""
    split_half: float
    """The voxels' mean correlation between the halves."""
    influence: Array
    """Of each object on `split_half`."""
    n_objects: int


@dataclass(frozen=True)
class Voxels:
    """One subject's ROI."""

    roi: str
    subject: str
    units: Array
    rows: Array
    """Its stimuli, as ascending indices of the study's."""
    responses: Array
    """stimuli × voxels."""
    reliability: VoxelReliability | None
    baselines: Array | None = None
    """stimuli × patterns that the runs' baselines could make; None if the runs are not known."""
    confounded: bool = False
    """Whether the runs go with the categories."""


@dataclass(frozen=True)
class Targets:
    stimuli: list[str]
    object_of: Array
    """For each stimulus, the number of its object."""
    voxels: list[Voxels]
    notes: list[str]

    @property
    def n_objects(self) -> int:
        return int(self.object_of.max()) + 1


def read_targets(
    store: ResponseStore,
    objects: pd.Series,
    categories: pd.Series | None = None,
    *,
    shuffle: bool = False,
    seed: int = 0,
) -> Targets:
    """`objects` and `categories` go by stimulus ID. `shuffle` relabels each subject's stimuli at random."""
    patterns = {roi: _without_repeats(store.patterns(roi)) for roi in store.rois}
    if not any(patterns.values()):
        raise InputError(f"{store.study or store.path} {ONLY_RDMS}")
    shown = {str(s) for roi in patterns.values() for data in roi.values() for s in data["stimulus"].values}
    require_listed(shown, objects.index)
    stimuli = pd.Index(sorted(shown))
    object_of = pd.factorize(objects[stimuli], sort=True)[0]
    notes = [f"{roi} is left out: it has only RDMs." for roi, subjects in patterns.items() if not subjects]
    categories = pd.Series(categories, dtype=object).reindex(stimuli)
    voxels = list(_usable(patterns, categories, object_of, seed if shuffle else None, notes))
    if not voxels:
        raise InputError(
            f"Encoding needs responses to at least {MIN_OBJECTS} objects, and no ROI of "
            f"{store.study or store.path} has them. Take the study out of run.encoding."
        )
    return Targets(list(stimuli), object_of, voxels, notes)


def noise_ceilings(responses: Array, halves: Array, baselines: Array) -> Array | None:
    """Each voxel's Pearson's r with its noise-free part, or None if too few stimuli were repeated.

    From stimuli × voxels and its 2 halves, in which NaN is missing, both less the stimuli × patterns
    `baselines`. The halves' covariance is the signal's variance, also where they hold unequal numbers of
    repeats. A negative estimate keeps its sign, so that voxels without signal average to zero.
    """
    known = np.isfinite(halves[0] + halves[1])
    repeated = known.any(axis=1)
    own = orth(baselines[repeated] - baselines[repeated].sum(axis=0) / max(repeated.sum(), 1), _ROUNDING)
    count = known.sum(axis=0) - own.shape[1]
    if count.min() < _MIN_REPEATED:
        return None
    first, second = (
        project_out(own, np.where(known, half - half.mean(axis=0, where=known, dtype=float), 0)[repeated])
        for half in halves
    )
    signal = (first * second).sum(axis=0) / (count - 1)
    total = project_out(baselines, responses.astype(float)).var(axis=0, ddof=1 + baselines.shape[1])
    # Chance agreement raises the total, and chance disagreement lowers it. This treats them alike.
    total -= np.minimum(signal, 0)
    share = np.clip(signal / np.where(total > 0, total, np.inf), -1, 1)
    return np.sign(share) * np.sqrt(np.abs(share))


def measure_reliability(
    responses: Array, halves: Array, object_of: Array, n_objects: int, shown: Array | None = None
) -> VoxelReliability | None:
    """From stimuli × voxels and its 2 halves, in which NaN is missing. None if too little was repeated.

    Given the runs × stimuli `shown`, it leaves out what the runs' baselines could explain.
    """
    runs = np.ones((1, len(responses))) if shown is None else shown
    if (ceilings := noise_ceilings(responses, halves, shared_baselines(runs, object_of))) is None:
        return None
    repeated = np.isfinite(halves[0] + halves[1]).any(axis=1)
    halves, object_of = halves[:, repeated], object_of[repeated]
    n_free = len(object_of) - 1
    if shown is not None:
        baselines = run_baselines(shown[:, repeated])
        halves = np.where(np.isnan(halves), np.nanmean(halves, axis=1, keepdims=True), halves)
        halves, n_free = project_out(baselines, halves), n_free - baselines.shape[1]
    r, objects, by_voxel = column_correlations(halves[0], halves[1], object_of)
    influence = np.bincount(objects, by_voxel.sum(axis=1), n_objects)
    # The jackknife takes the stimuli to be as free as they were before.
    influence *= np.sqrt((len(object_of) - 1) / n_free) / len(r)
    return VoxelReliability(ceilings, r.mean(), influence, len(objects))


def _without_repeats(patterns: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    return {subject: patterns[subject].drop_vars("repeats", errors="ignore") for subject in sorted(patterns)}


def _usable(
    patterns: Mapping[str, Mapping[str, xr.Dataset]],
    categories: pd.Series,
    object_of: Array,
    shuffle_seed: int | None,
    notes: list[str],
) -> Iterator[Voxels]:
    for roi, subjects in patterns.items():
        for subject, data in subjects.items():
            rows = categories.index.get_indexer(data["stimulus"].values)
            if (count := len(np.unique(object_of[rows]))) < MIN_OBJECTS:
                notes.append(
                    f"{roi} of {subject} is left out: it has {count} objects of {MIN_OBJECTS} needed."
                )
                continue
            order = np.argsort(rows)
            rows = rows[order]
            if shuffle_seed is not None:
                order = order[null_order(len(order), shuffle_seed, subject)]
            data = data.isel(stimulus=order).transpose(..., "stimulus", "unit")
            responses, own = data["responses"].values, object_of[rows]
            shown, baselines, confounded, reliability = None, None, False, None
            if "shown" in data:
                shown = data["shown"].values
                baselines = shared_baselines(shown, own)
                confounded = runs_go_with_categories(shown, own, categories.iloc[rows])
            if "halves" in data:
                reliability = measure_reliability(
                    responses, data["halves"].values, own, object_of.max() + 1, shown
                )
            yield Voxels(
                roi, subject, data["unit"].values, rows, responses, reliability, baselines, confounded
            )
