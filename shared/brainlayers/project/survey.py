"""What a study folder holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from brainlayers.analyses.categories.samples import has_objects_to_hold_out
from brainlayers.core.errors import listing
from brainlayers.study.files.stimuli import STIMULI_FILE, known_stimuli
from brainlayers.study.listing.layout import find_parts, not_subjects, subjects_with

_NEAR_MISSES = {
    STIMULI_FILE: r"stimul(i|us)(\.(tsv|csv|txt))+",
    "behaviour.tsv": r"behaviou?r(\.(tsv|csv|txt))+",
    "rois.tsv": r"rois?(\.(tsv|csv|txt))+",
    "time_rdms.npz": r"time[-_ ]?rdms?\.(npy|npz|mat|h5|hdf5)",
    "rdms": r"rdms?",
    "responses": r"responses?",
    "rois": r"rois?",
    "epochs": r"epochs?",
}


@dataclass(frozen=True)
class Survey:
    folder: Path
    n_images: int
    features: list[str]
    """The further columns of stimuli.tsv."""
    bold: list[str]
    """Subjects."""
    meg: list[str]
    """Subjects."""
    given: list[Path]
    """The files under rdms/ and responses/."""
    has_time_rdms: bool
    has_objects_to_hold_out: bool
    has_anatomy: bool
    has_behaviour: bool
    misnamed: dict[str, str]
    """Files that are not read, each with the name that was probably meant."""

    @property
    def has_responses(self) -> bool:
        return bool(self.bold or self.given)

    @property
    def has_patterns(self) -> bool:
        return bool(self.bold) or any(file.parts[0] == "responses" for file in self.given)

    def describe(self) -> Iterator[str]:
        if self.n_images:
            yield f"{self.n_images} images"
        if self.features:
            yield f"stimulus features: {listing(self.features)}"
        for kind, subjects in {"BOLD": self.bold, "MEG or EEG": self.meg}.items():
            if subjects:
                yield f"{kind} of {listing(subjects, 20)}"
        if self.given:
            unused = " (not used: responses are estimated from the BOLD)" if self.bold else ""
            yield f"RDMs or responses of {listing(sorted({file.stem for file in self.given}))}{unused}"
        if self.has_time_rdms:
            yield "RDMs over time" + (
                "" if self.n_images else " (not used: there are no images for the networks)"
            )
        if self.has_anatomy:
            yield "anatomy for source maps"
        if self.has_behaviour:
            yield "behaviour"
        yield from self.hints()

    def hints(self) -> list[str]:
        misnamed = (
            f"{name} is not read. To use it, name it {meant}." for name, meant in self.misnamed.items()
        )
        return [*not_subjects(self.folder), *misnamed]


def survey(folder: Path) -> Survey:
    parts = find_parts(folder)
    table = known_stimuli(folder)
    stimuli = pd.DataFrame() if table is None else table
    return Survey(
        folder,
        n_images=len(stimuli.get("stim_file", [])),
        features=[column for column in stimuli if column not in ("stim_file", "object")],
        bold=subjects_with("bold", parts),
        meg=subjects_with("meg", parts),
        given=[file for file in parts.get("given", []) if file.suffix != ".tsv"],
        has_time_rdms="time_rdms" in parts,
        has_objects_to_hold_out="category" in stimuli and has_objects_to_hold_out(stimuli),
        has_anatomy=any(file.name.endswith(("fwd.fif", "trans.fif")) for file in parts.get("anatomy", [])),
        has_behaviour="behaviour" in parts,
        misnamed=_misnamed(folder, read={file.name for file in parts.get("time_rdms", [])}),
    )


def _misnamed(folder: Path, read: set[str]) -> dict[str, str]:
    names = sorted(path.name for path in folder.iterdir())
    return {
        name: meant
        for name in names
        for meant, pattern in _NEAR_MISSES.items()
        if meant not in names and name not in read and re.fullmatch(pattern, name, re.IGNORECASE)
    }
