"""What a study folder holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from brainlayers.categories.samples import has_objects_to_hold_out
from brainlayers.core.errors import listing
from brainlayers.study.index import find_parts, subjects_with
from brainlayers.study.stimuli import read_stimuli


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
    has_objects_to_hold_out: bool
    has_anatomy: bool
    has_behaviour: bool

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
        if self.has_anatomy:
            yield "anatomy for source maps"
        if self.has_behaviour:
            yield "behaviour"


def survey(folder: Path) -> Survey:
    parts = find_parts(folder)
    stimuli = read_stimuli(folder) if "stimuli" in parts else {}
    return Survey(
        folder,
        n_images=len(stimuli.get("stim_file", [])),
        features=[column for column in stimuli if column not in ("stim_file", "object")],
        bold=subjects_with("bold", parts),
        meg=subjects_with("meg", parts),
        given=parts.get("given", []),
        has_objects_to_hold_out="category" in stimuli and has_objects_to_hold_out(stimuli),
        has_anatomy=any(file.name.endswith(("fwd.fif", "trans.fif")) for file in parts.get("anatomy", [])),
        has_behaviour="behaviour" in parts,
    )
