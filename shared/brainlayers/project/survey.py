"""What a study folder holds."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from brainlayers.analyses.virtual_sensors.layers.settings import SensorSettings
from brainlayers.core.errors import listing
from brainlayers.numerics.decoder.targets import make_targets
from brainlayers.plan.declaration import Holdings
from brainlayers.study.features import typed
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


def survey(folder: Path) -> Holdings:
    parts = find_parts(folder)
    table = known_stimuli(folder)
    stimuli = pd.DataFrame() if table is None else table
    features = stimuli.drop(columns=["stim_file", "object"], errors="ignore")
    return Holdings(
        n_images=len(stimuli.get("stim_file", [])),
        features=list(features),
        bold=subjects_with("bold", parts),
        meg=subjects_with("meg", parts),
        given=[file for file in parts.get("given", []) if file.suffix != ".tsv"],
        time_rdms="time_rdms" in parts,
        objects_to_hold_out="category" in stimuli and _has_objects_to_hold_out(stimuli),
        anatomy=any(file.name.endswith(("fwd.fif", "trans.fif")) for file in parts.get("anatomy", [])),
        behaviour="behaviour" in parts,
        decodable_images=bool(make_targets(features.apply(typed), SensorSettings().n_folds)[0]),
    )


def describe(has: Holdings) -> Iterator[str]:
    if has.n_images:
        yield f"{has.n_images} images"
    if has.features:
        yield f"stimulus features: {listing(has.features)}"
    for kind, subjects in {"BOLD": has.bold, "MEG or EEG": has.meg}.items():
        if subjects:
            yield f"{kind} of {listing(subjects, 20)}"
    if has.given:
        unused = " (not used: responses are estimated from the BOLD)" if has.bold else ""
        yield f"RDMs or responses of {listing(sorted({file.stem for file in has.given}))}{unused}"
    if has.time_rdms:
        yield "RDMs over time" + ("" if has.n_images else " (not used: there are no images for the networks)")
    if has.anatomy:
        yield "anatomy for source maps"
    if has.behaviour:
        yield "behaviour"


def hints(folder: Path) -> list[str]:
    """A sentence for each file or folder that is not read, although it looks as if it should be."""
    names = sorted(path.name for path in folder.iterdir())
    read = {file.name for file in find_parts(folder).get("time_rdms", [])}
    return not_subjects(folder) + [
        f"{name} is not read. To use it, name it {meant}."
        for name in names
        for meant, pattern in _NEAR_MISSES.items()
        if meant not in names and name not in read and re.fullmatch(pattern, name, re.IGNORECASE)
    ]


def _has_objects_to_hold_out(stimuli: pd.DataFrame) -> bool:
    """Whether at least two categories have several objects."""
    return bool((stimuli.groupby("category")["object"].nunique() > 1).sum() > 1)
