"""A study's brain data as RDMs over objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.matching.patterns import (
    Patterns,
    Pool,
    crossnobis_halves,
    object_means,
    pattern_rdm,
    possible_noise,
    run_overlap,
)
from brainlayers.matching.settings import Normalisation, RsaSettings
from brainlayers.numerics.rdms.distances import measured, object_rdm, typical_count, untied_rdm, varies
from brainlayers.numerics.stats.shuffles import null_order
from brainlayers.numerics.weighting.ridge import MIN_OBJECTS_RIDGE
from brainlayers.study.files.stimuli import require_listed
from brainlayers.study.response_store import ResponseStore


@dataclass(frozen=True)
class ObjectTable:
    """The stimuli that have brain data, and their objects. Both are sorted, so row order changes nothing."""

    stimuli: list[str]
    objects: list[str]
    object_of: Array
    """For each stimulus, its index in `objects`."""
    categories: Array | None
    """For each object; empty text where it has none."""


@dataclass(frozen=True)
class Region:
    name: str
    subjects: list[str]
    rdms: Array
    """subjects × pairs."""
    halves: Array | None = None
    """2 × subjects × pairs, from independent halves of each subject's data."""
    patterns: tuple[Pool, ...] = ()
    """For each RDM, the subjects whose units it is made from; empty if the study gives RDMs."""
    run_overlap: Array | None = None
    """subjects × pairs: how far the two objects were shown in the same runs, where that is known."""
    untied: tuple[Array, Array | None] | None = None
    """For centred patterns, `rdms` and `halves` again by `untied_rdm`."""
    kind: str = "human"
    """`human` or `animal` for a brain area, or `behaviour`."""
    description: str = ""

    @property
    def tested(self) -> tuple[Array, Array | None]:
        """The RDMs and halves that permutation tests take."""
        return self.untied or (self.rdms, self.halves)

    @cached_property
    def has_object(self) -> Array:
        """subjects × objects."""
        return measured(self.rdms)

    @property
    def n_objects(self) -> int:
        """How many objects the ROI covers, in at least half of its subjects."""
        return typical_count(self.has_object)

    @property
    def distance(self) -> str:
        """What the RDMs measure: `correlation`, `crossnobis`, or `given` where that is the study's affair."""
        if not self.patterns:
            return "given"
        return "correlation" if self.patterns[0][0].repeats is None else "crossnobis"

    @property
    def noise_normalisation(self) -> Normalisation | None:
        return self.patterns[0][0].noise if self.distance == "crossnobis" else None


@dataclass(frozen=True)
class Brain:
    design: ObjectTable
    regions: list[Region]
    notes: list[str]
    """What was left out, and why."""


def distance_table(regions: Sequence[Region]) -> pd.DataFrame:
    rows = [(region.name, region.distance, region.noise_normalisation) for region in regions]
    return pd.DataFrame(rows, columns=["roi", "distance", "noise_normalisation"])


def size_notes(brain: Brain, needs: Mapping[str, int]) -> list[str]:
    """Which results are missing for want of objects. `needs` gives each one's minimum."""
    n_objects, notes = len(brain.design.objects), []
    for what, needed in needs.items():
        short = [f"{r.name} has {r.n_objects}" for r in brain.regions if r.n_objects < needed]
        if short:
            has = f"the study has {n_objects}" if n_objects < needed else ", ".join(short)
            notes.append(f"{what} need at least {needed} objects, and {has}.")
    return notes


def read_brain(
    store: ResponseStore, stimuli: pd.DataFrame | None, settings: RsaSettings, *, shuffle: bool = False
) -> Brain:
    """Every ROI's RDMs. `shuffle` relabels each subject's objects at random, for the null check.

    An ROI with too few repeats for `distance` or `noise_normalisation` gets the nearest choice, and a note.
    """
    given = {roi: store.patterns(roi) or store.rdms(roi) for roi in store.rois}
    arrays = [a for data in given.values() for a in (data.values() if isinstance(data, dict) else [data])]
    design = object_table(
        {str(name) for a in arrays if a is not None for name in a["stimulus"].values}, stimuli
    )
    reader = _Reader(design, settings, shuffle)
    regions = []
    for roi, data in given.items():
        if isinstance(data, dict):
            regions.append(reader.from_patterns(roi, data, settings.pool_subjects))
        elif data is not None:
            regions.append(reader.from_rdms(roi, data))
    usable = [
        replace(region, kind=store.kinds[region.name], description=store.descriptions[region.name])
        for region in regions
        if region is not None
    ]
    if not usable:
        raise InputError(f"{store.path} has no ROI whose RDM varies. Check the ROIs.", *reader.notes)
    return Brain(design, usable, reader.notes)


def object_table(shown: set[str], stimuli: pd.DataFrame | None) -> ObjectTable:
    if stimuli is None:
        stimuli = pd.DataFrame({"object": sorted(shown)}, index=sorted(shown))
    require_listed(shown, stimuli.index)
    table = stimuli.loc[sorted(shown)]
    object_of, objects = pd.factorize(table["object"], sort=True)
    if len(objects) < 3:
        raise InputError(
            f"RSA needs at least 3 objects, and the study has only {listing(objects)}. Name each image as an "
            "object of its own, or take the study out of run.rsa and run.ceilings."
        )
    categories = None
    if "category" in table:
        named = table.groupby("object")["category"]
        refuse(
            f"stimuli.tsv gives the object '{name}' {count} categories. Give all its images the same one."
            for name, count in named.nunique().items()
            if count > 1
        )
        categories = named.first().fillna("").loc[objects].to_numpy(str)
    return ObjectTable(list(table.index), list(objects), object_of, categories)


def _values(data: xr.Dataset, name: str) -> Array:
    return data[name].transpose(..., "stimulus", "unit").values


class _Reader:
    def __init__(self, design: ObjectTable, settings: RsaSettings, shuffle: bool) -> None:
        self._noise = settings.noise_normalisation if settings.distance == "crossnobis" else None
        self._centre, self._seed = settings.centre, settings.seed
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
        noise = self._possible_noise(roi, data)
        patterns = {
            name: tuple(self._patterns(subject, data[subject], noise) for subject in members)
            for name, members in pools.items()
        }
        rdms = self._varying(roi, {name: pattern_rdm(pool, self._n) for name, pool in patterns.items()})
        if not rdms:
            return None
        kept = tuple(patterns[name] for name in rdms)
        untied, overlap = None, None
        if all("shown" in own for own in data.values()):
            overlap = np.array([np.mean([self._overlap(s, data[s]) for s in pools[n]], axis=0) for n in rdms])
        if noise is None:
            parts = self._halves([{subject: data[subject] for subject in pools[name]} for name in rdms])
            halves = np.array([[pattern_rdm(p, self._n) for p in part] for part in parts]) if parts else None
            if self._centre:
                whole, *split = (self._untied(own, overlap) for own in (kept, *parts))
                untied = whole, np.array(split) if split else None
        else:
            halves = crossnobis_halves(kept, self._n, roi, self.notes)
        return Region(roi, list(rdms), np.stack(list(rdms.values())), halves, kept, overlap, untied)

    def from_rdms(self, roi: str, data: xr.DataArray) -> Region | None:
        if self._noise:
            self.notes.append(
                f"{roi}: its RDMs are used as given, because crossnobis distances need responses."
            )
        data = data.reindex(stimulus=self._design.stimuli, other_stimulus=self._design.stimuli)
        data = data.sortby("subject").transpose("subject", "stimulus", "other_stimulus")
        subjects = map(str, data["subject"].values)
        rdms = self._varying(
            roi,
            {
                s: object_rdm(rdm, self._object_of(s), self._n)
                for s, rdm in zip(subjects, data.values, strict=True)
            },
        )
        return Region(roi, list(rdms), np.stack(list(rdms.values()))) if rdms else None

    def _object_of(self, subject: str) -> Array:
        if not self._shuffle:
            return self._design.object_of
        return null_order(self._n, self._seed, subject)[self._design.object_of]

    def _possible_noise(self, roi: str, data: Mapping[str, xr.Dataset]) -> Normalisation | None:
        if self._noise is None:
            return None
        repeats = {s: _values(own, "repeats") if "repeats" in own else None for s, own in data.items()}
        return possible_noise(self._noise, repeats, roi, self.notes)

    def _patterns(self, subject: str, data: xr.Dataset, noise: Normalisation | None) -> Patterns:
        patterns = self._labelled(subject, _values(data, "responses"))
        return replace(patterns, repeats=_values(data, "repeats"), noise=noise) if noise else patterns

    def _labelled(self, subject: str, values: Array) -> Patterns:
        object_of = np.where(np.isfinite(values).all(axis=1), self._object_of(subject), -1)
        return Patterns(values, object_of, centre=self._centre)

    def _halves(self, pools: Sequence[Mapping[str, xr.Dataset]]) -> list[list[Pool]]:
        """For each half, the patterns of each of `pools`; empty unless all subjects have halves."""
        if not all("halves" in own for pool in pools for own in pool.values()):
            return []
        return [
            [tuple(self._labelled(s, _values(pool[s], "halves")[half]) for s in pool) for pool in pools]
            for half in (0, 1)
        ]

    def _untied(self, pools: Sequence[Pool], overlap: Array | None) -> Array:
        runs = [None] * len(pools) if overlap is None else list(overlap)
        return np.array([untied_rdm(object_means(p, self._n), r) for p, r in zip(pools, runs, strict=True)])

    def _overlap(self, subject: str, data: xr.Dataset) -> Array:
        # A stimulus that the subject lacks is NaN.
        shown = np.nan_to_num(data["shown"].transpose("run", "stimulus").values.astype(float))
        return run_overlap(shown, self._object_of(subject), self._n)

    def _varying(self, roi: str, rdms: dict[str, Array]) -> dict[str, Array]:
        """The subjects who can be scored."""
        has_object = measured(np.array([*rdms.values()]))
        # A subject with no fold to score would count as a weighted score of zero.
        fewest = MIN_OBJECTS_RIDGE if typical_count(has_object) >= MIN_OBJECTS_RIDGE else 0
        kept = {}
        for (subject, rdm), n_objects in zip(rdms.items(), has_object.sum(axis=1), strict=True):
            if not varies(rdm):
                self.notes.append(f"{roi}, {subject}: left out, because its RDM is constant or empty.")
            elif n_objects < fewest:
                self.notes.append(
                    f"{roi}, {subject}: left out, because it has {n_objects} objects, and needs {fewest}."
                )
            else:
                kept[subject] = rdm
                if missing := np.isnan(rdm).sum():
                    self.notes.append(
                        f"{roi}, {subject}: {missing} of {len(rdm)} pairs of objects are missing."
                    )
        return kept
