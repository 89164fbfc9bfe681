"""Finding, checking and labelling the RDMs and responses that a study folder gives."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, noting, refuse
from brainlayers.core.limits import require_memory
from brainlayers.responses.array_files import RDM_SUFFIXES, RdmFile, open_numbers, read_rdm_file
from brainlayers.responses.rdm_layout import are_similarities, as_square
from brainlayers.study.parts import SUBJECT_NAME
from brainlayers.study.roi_table import RoiRow, read_roi_table
from brainlayers.study.stimuli import STIMULI_FILE, read_stimuli

# Bytes for each value in a file: a few working copies in double precision.
_WORKING_BYTES = 40


@dataclass(frozen=True)
class GivenRdms:
    values: Array
    """RDMs × stimuli × stimuli."""
    subjects: list[str]
    """Of each RDM; a subject with several sessions is there several times."""
    stimuli: list[str]
    were_similarities: bool


@dataclass(frozen=True)
class GivenResponses:
    values: Array
    """stimuli × units × repeats, left on disk."""
    stimuli: list[str]


@dataclass
class Given:
    """By ROI, and for responses then by subject."""

    rdms: dict[str, GivenRdms] = field(default_factory=dict)
    responses: dict[str, dict[str, GivenResponses]] = field(default_factory=dict)
    rois: dict[str, RoiRow] = field(default_factory=dict)
    unread: list[Path] = field(default_factory=list)
    """Files of other names or formats, relative to the study folder."""


def read_given(folder: Path) -> Given:
    """All that lies under rdms/ and responses/, or an error that lists the problem of every file."""
    stimuli = read_stimuli(folder) if (folder / STIMULI_FILE).exists() else None
    given = Given(rois=read_roi_table(folder))
    problems: list[str] = []
    for file in _files(folder):
        with noting(problems):
            _add_file(given, folder, file, stimuli)
    problems += [
        f"{folder} gives {roi} both under rdms/ and under responses/. Keep one, or rename one."
        for roi in given.rdms
        if roi in given.responses
    ]
    problems += [
        f"{folder / 'responses'}: the files of {roi} differ in their number of rows. Give each one row for "
        f"each stimulus, with NaN where a subject lacks it."
        for roi, subjects in given.responses.items()
        if len({len(responses.stimuli) for responses in subjects.values()}) > 1
    ]
    refuse(problems)
    if not given.rdms and not given.responses:
        raise InputError(
            f"{folder} has no rdms/<ROI>.npy (or .npz, .mat, .h5) and no responses/sub-<id>/<ROI>.npy. Other "
            f"files there: {listing(given.unread)}."
        )
    return given


def _files(folder: Path) -> list[Path]:
    found = [
        path.relative_to(folder)
        for pattern in ("rdms/*", "rdms/*/*", "responses/*", "responses/*/*")
        for path in folder.glob(pattern)
        if not path.is_dir()
    ]
    return sorted(file for file in found if not any(name.startswith(".") for name in file.parts))


def _add_file(given: Given, folder: Path, file: Path, stimuli: pd.DataFrame | None) -> None:
    path, roi, suffix = folder / file, file.stem, file.suffix.lower()
    match file.parts:
        case ("rdms", _) if suffix in RDM_SUFFIXES:
            if roi in given.rdms:
                raise InputError(f"{path} is the second file of RDMs for {roi}. Keep one, or rename one.")
            given.rdms[roi] = _read_rdms(path, stimuli)
        case ("responses", subject, _) if suffix == ".npy":
            if not SUBJECT_NAME.fullmatch(subject):
                raise InputError(f"{path.parent} should be named sub-<id>, with letters and digits only.")
            responses = _open_responses(path, stimuli)
            given.responses.setdefault(roi, {})[subject] = responses
        case _:
            given.unread.append(file)


def _open_responses(path: Path, stimuli: pd.DataFrame | None) -> GivenResponses:
    values = open_numbers(path)
    if values.ndim not in (2, 3) or (stimuli is not None and len(values) != len(stimuli)):
        rows = "stimuli" if stimuli is None else len(stimuli)
        raise InputError(
            f"{path} has shape {values.shape}, but should be ({rows}, units) or ({rows}, units, repeats), "
            f"with one row for each row of {STIMULI_FILE}."
        )
    require_memory(_WORKING_BYTES * values.size, f"Reading {path}", "Split the ROI, or average its repeats.")
    return GivenResponses(np.atleast_3d(values), _row_order(len(values), stimuli))


def _read_rdms(path: Path, stimuli: pd.DataFrame | None) -> GivenRdms:
    file = read_rdm_file(path)
    require_memory(2 * _WORKING_BYTES * file.values.size, f"Reading {path}", "Average over sessions first.")
    named = _named_stimuli(file, stimuli)
    n_stimuli = len(named) if named else None if stimuli is None else len(stimuli)
    values = as_square(file.values, n_stimuli, str(path))
    if similarities := are_similarities(values, str(path)):
        values = np.nanmax(values) - values
    subjects = file.subjects or [f"sub-{number:02}" for number in range(1, len(values) + 1)]
    if len(subjects) != len(values):
        raise InputError(f"{path} names {len(subjects)} subjects for {len(values)} RDMs. Name one for each.")
    named = named or _unmatched_stimuli(file, values.shape[1], stimuli, path)
    return GivenRdms(values, subjects, named, similarities)


def _named_stimuli(file: RdmFile, stimuli: pd.DataFrame | None) -> list[str]:
    """The stimulus IDs, if a list in the file holds distinct IDs or image files of the stimulus table."""
    if stimuli is None:
        return []
    files = stimuli.get("stim_file", pd.Series()).drop_duplicates(keep=False)
    ids = dict(zip(files, files.index, strict=True)) | {name: name for name in stimuli.index}
    for labels in _lists_of_names(file):
        if all(label in ids for label in labels):
            return [ids[label] for label in labels]
    return []


def _unmatched_stimuli(file: RdmFile, count: int, stimuli: pd.DataFrame | None, path: Path) -> list[str]:
    labels = next((labels for labels in _lists_of_names(file) if len(labels) == count), [])
    if labels and stimuli is not None:
        # rsatoolbox sorts rows by their labels, so the table's order would be a guess.
        unknown = [label for label in labels if label not in stimuli.index]
        raise InputError(
            f"{path} labels its rows {listing(unknown)}, which {STIMULI_FILE} lacks. Label them with the "
            "table's stimulus_id."
        )
    return labels or _row_order(count, stimuli)


def _lists_of_names(file: RdmFile) -> list[list[str]]:
    by_priority = sorted(file.labels.items(), key=lambda item: item[0] != "stimulus_id")
    return [labels for _, labels in by_priority if len(set(labels)) == len(labels) > 1]


def _row_order(count: int, stimuli: pd.DataFrame | None) -> list[str]:
    if stimuli is None:
        return [str(row).zfill(len(str(count))) for row in range(1, count + 1)]
    return list(stimuli.index)
