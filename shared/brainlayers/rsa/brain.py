"""A study's brain data as RDMs over objects."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.rsa.rdms import average_objects, condensed, correlation_rdm, varies
from brainlayers.study.response_store import ResponseStore


@dataclass(frozen=True)
class Design:
    """The stimuli that have brain data, and their objects. Both are sorted, so row order changes nothing."""

    stimuli: list[str]
    objects: list[str]
    object_of: Array
    """For each stimulus, its index in `objects`."""
    categories: Array | None
    """For each object; empty text where it has none."""


@dataclass(frozen=True)
class Patterns:
    """One subject's responses, stimuli × units, and each stimulus's object: −1 if it was not shown."""

    responses: Array
    object_of: Array


@dataclass(frozen=True)
class Region:
    name: str
    subjects: list[str]
    rdms: Array
    """subjects × pairs."""
    halves: Array | None = None
    """2 × subjects × pairs, from independent halves of each subject's data."""
    patterns: tuple[tuple[Patterns, ...], ...] = ()
    """For each RDM, the subjects whose units it is made from; empty if the study gives RDMs."""


@dataclass(frozen=True)
class Brain:
    design: Design
    regions: list[Region]
    notes: list[str]
    """What was left out, and why."""


def read_brain(
    store: ResponseStore, stimuli: pd.DataFrame | None, *, pool_subjects: bool = False, shuffle: bool = False
) -> Brain:
    """Every ROI's RDMs. `shuffle` relabels each subject's objects at random, for the null check."""
    given = {roi: store.patterns(roi) or store.rdms(roi) for roi in store.rois}
    arrays = [a for data in given.values() for a in (data.values() if isinstance(data, dict) else [data])]
    design = _design({str(name) for a in arrays if a is not None for name in a["stimulus"].values}, stimuli)
    reader = _Reader(design, shuffle)
    regions = []
    for roi, data in given.items():
        if isinstance(data, dict):
            regions.append(reader.from_patterns(roi, data, pool_subjects))
        elif data is not None:
            regions.append(reader.from_rdms(roi, data))
    usable = [region for region in regions if region is not None]
    if not usable:
        raise InputError(f"{store.path} has no ROI whose RDM varies. Check the ROIs.", *reader.notes)
    return Brain(design, usable, reader.notes)


def pattern_rdm(pool: tuple[Patterns, ...], n_objects: int, images: Array | bool = True) -> Array:
    """The RDM of the units of all of `pool`, averaged over those of each object's stimuli in `images`."""
    means = [average_objects(p.responses, np.where(images, p.object_of, -1), n_objects) for p in pool]
    return correlation_rdm(np.hstack(means))


def _design(shown: set[str], stimuli: pd.DataFrame | None) -> Design:
    if stimuli is None:
        stimuli = pd.DataFrame({"object": sorted(shown)}, index=sorted(shown))
    if unknown := sorted(shown - set(stimuli.index)):
        raise InputError(f"The brain data name {listing(unknown)}, which stimuli.tsv lacks. Add them there.")
    table = stimuli.loc[sorted(shown)]
    object_of, objects = pd.factorize(table["object"], sort=True)
    if len(objects) < 3:
        raise InputError(f"RSA needs at least 3 objects, and the study has only {listing(objects)}.")
    categories = None
    if "category" in table:
        named = table.groupby("object")["category"]
        refuse(
            f"stimuli.tsv gives the object '{name}' {count} categories. Give all its images the same one."
            for name, count in named.nunique().items()
            if count > 1
        )
        categories = named.first().fillna("").loc[objects].to_numpy(str)
    return Design(list(table.index), list(objects), object_of, categories)


class _Reader:
    def __init__(self, design: Design, shuffle: bool) -> None:
        self._design = design
        self._n = len(design.objects)
        self._shuffle = shuffle
        self.notes: list[str] = []

    def from_patterns(self, roi: str, data: Mapping[str, xr.Dataset], pool_subjects: bool) -> Region | None:
        n_stimuli = len(self._design.stimuli)
        self.notes += [
            f"{roi}, {subject}: has responses to {own.sizes['stimulus']} of the {n_stimuli} stimuli. A "
            "model's objects are averaged over all of them."
            for subject, own in data.items()
            if own.sizes["stimulus"] < n_stimuli and n_stimuli > self._n
        ]
        data = {subject: data[subject].reindex(stimulus=self._design.stimuli) for subject in sorted(data)}
        pools = {" + ".join(data): list(data)} if pool_subjects else {subject: [subject] for subject in data}
        patterns = {
            name: tuple(self._patterns(subject, data[subject]["responses"]) for subject in members)
            for name, members in pools.items()
        }
        rdms = self._varying(roi, {name: pattern_rdm(pool, self._n) for name, pool in patterns.items()})
        if not rdms:
            return None
        halves = None
        if all("halves" in data[subject] for name in rdms for subject in pools[name]):
            halves = np.stack([self._halves({s: data[s] for s in pools[name]}) for name in rdms], axis=1)
        kept = tuple(patterns[name] for name in rdms)
        return Region(roi, list(rdms), np.stack(list(rdms.values())), halves, kept)

    def from_rdms(self, roi: str, data: xr.DataArray) -> Region | None:
        data = data.reindex(stimulus=self._design.stimuli, other_stimulus=self._design.stimuli)
        data = data.sortby("subject").transpose("subject", "stimulus", "other_stimulus")
        subjects = map(str, data["subject"].values)
        rdms = self._varying(
            roi, {s: self._object_rdm(s, rdm) for s, rdm in zip(subjects, data.values, strict=True)}
        )
        return Region(roi, list(rdms), np.stack(list(rdms.values()))) if rdms else None

    def _object_of(self, subject: str) -> Array:
        if not self._shuffle:
            return self._design.object_of
        return np.random.default_rng(list(subject.encode())).permutation(self._n)[self._design.object_of]

    def _patterns(self, subject: str, responses: xr.DataArray) -> Patterns:
        values = responses.transpose("stimulus", "unit").values
        return Patterns(values, np.where(np.isfinite(values).all(axis=1), self._object_of(subject), -1))

    def _halves(self, data: Mapping[str, xr.Dataset]) -> Array:
        halves = [tuple(self._patterns(s, data[s]["halves"].isel(half=h)) for s in data) for h in (0, 1)]
        return np.stack([pattern_rdm(pool, self._n) for pool in halves])

    def _object_rdm(self, subject: str, rdm: Array) -> Array:
        """The mean of the cells between two objects' images."""
        object_of, known = self._object_of(subject), np.isfinite(rdm)
        both = np.stack([np.where(known, rdm, 0.0), known], axis=-1).astype(float)
        rows = average_objects(both, object_of, self._n).swapaxes(0, 1)
        sums, shares = condensed(average_objects(rows, object_of, self._n).T)
        return sums / np.where(shares > 0, shares, np.nan)

    def _varying(self, roi: str, rdms: dict[str, Array]) -> dict[str, Array]:
        for subject, rdm in rdms.items():
            if not varies(rdm):
                self.notes.append(f"{roi}, {subject}: left out, because its RDM is constant or empty.")
            elif missing := np.isnan(rdm).sum():
                self.notes.append(f"{roi}, {subject}: {missing} of {len(rdm)} pairs of objects are missing.")
        return {subject: rdm for subject, rdm in rdms.items() if varies(rdm)}
