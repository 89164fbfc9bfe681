"""The responses to be predicted, with their noise ceilings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.encoding.correlation import correlations
from brainlayers.fmri.design import project_out
from brainlayers.fmri.reliability import run_baselines
from brainlayers.study.response_store import ResponseStore
from brainlayers.study.stimuli import require_listed

OBJECTS_PER_FOLD = 4
MIN_OBJECTS = 2 * OBJECTS_PER_FOLD
ONLY_RDMS = (
    "has only RDMs, and encoding predicts the responses of single voxels or units. Add responses/ or BOLD "
    "runs to the study, or take it out of run.encoding."
)
_MIN_REPEATED = 4


@dataclass(frozen=True)
class Reliability:
    ceilings: Array
    """voxels: the Pearson's r with the responses that their noise-free part would reach."""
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
    reliability: Reliability | None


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


def read_targets(store: ResponseStore, objects: pd.Series, *, shuffle: bool = False) -> Targets:
    """`objects` maps stimulus IDs to objects. `shuffle` relabels each subject's stimuli at random."""
    patterns = {roi: _without_repeats(store.patterns(roi)) for roi in store.rois}
    if not any(patterns.values()):
        raise InputError(f"{store.study or store.path} {ONLY_RDMS}")
    shown = {str(s) for roi in patterns.values() for data in roi.values() for s in data["stimulus"].values}
    require_listed(shown, objects.index)
    stimuli = pd.Index(sorted(shown))
    object_of = pd.factorize(objects[stimuli], sort=True)[0]
    notes = [f"{roi} is left out: it has only RDMs." for roi, subjects in patterns.items() if not subjects]
    voxels = list(_usable(patterns, stimuli, object_of, shuffle, notes))
    if not voxels:
        raise InputError(
            f"Encoding needs responses to at least {MIN_OBJECTS} objects, and no ROI of "
            f"{store.study or store.path} has them. Take the study out of run.encoding."
        )
    return Targets(list(stimuli), object_of, voxels, notes)


def measure_reliability(
    responses: Array, halves: Array, object_of: Array, n_objects: int, shown: Array | None = None
) -> Reliability | None:
    """From stimuli × voxels and its 2 halves, in which NaN is missing. None if too little was repeated.

    The halves' covariance is the signal's variance, also where they hold unequal numbers of repeats. Given
    the runs × stimuli `shown`, their correlation leaves out what the runs' baselines could explain.
    """
    known = np.isfinite(halves[0] + halves[1])
    count, repeated = known.sum(axis=0), known.any(axis=1)
    if count.min() < _MIN_REPEATED:
        return None
    first, second = (np.where(known, h - h.mean(axis=0, where=known, dtype=float), 0) for h in halves)
    signal = (first * second).sum(axis=0) / (count - 1)
    ceilings = np.sqrt(np.clip(signal / responses.var(axis=0, ddof=1, dtype=float), 0, 1))
    halves, object_of = halves[:, repeated], object_of[repeated]
    n_free = len(object_of) - 1
    if shown is not None:
        baselines = run_baselines(shown[:, repeated])
        halves, n_free = project_out(baselines, halves), n_free - baselines.shape[1]
    r, influence = correlations(halves[0], halves[1], object_of, n_objects)
    # The jackknife takes the stimuli to be as free as they were before.
    influence *= np.sqrt((len(object_of) - 1) / n_free) / len(r)
    return Reliability(ceilings, r.mean(), influence, len(np.unique(object_of)))


def _without_repeats(patterns: Mapping[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    return {subject: patterns[subject].drop_vars("repeats", errors="ignore") for subject in sorted(patterns)}


def _usable(
    patterns: Mapping[str, Mapping[str, xr.Dataset]],
    stimuli: pd.Index,
    object_of: Array,
    shuffle: bool,
    notes: list[str],
) -> Iterator[Voxels]:
    for roi, subjects in patterns.items():
        for subject, data in subjects.items():
            rows = stimuli.get_indexer(data["stimulus"].values)
            if (count := len(np.unique(object_of[rows]))) < MIN_OBJECTS:
                notes.append(
                    f"{roi} of {subject} is left out: it has {count} objects of {MIN_OBJECTS} needed."
                )
                continue
            order = np.argsort(rows)
            rows = rows[order]
            if shuffle:
                order = np.random.default_rng(list(subject.encode())).permutation(order)
            data = data.isel(stimulus=order).transpose(..., "stimulus", "unit")
            responses, reliability = data["responses"].values, None
            if "halves" in data:
                halves, shown = data["halves"].values, data["shown"].values if "shown" in data else None
                reliability = measure_reliability(
                    responses, halves, object_of[rows], object_of.max() + 1, shown
                )
            yield Voxels(roi, subject, data["unit"].values, rows, responses, reliability)
