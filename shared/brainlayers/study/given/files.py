"""Finding, checking and labelling the RDMs and responses that a study folder gives."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, noting, refuse
from brainlayers.runtime.limits import require_memory
from brainlayers.study.arrays.array_files import RDM_SUFFIXES, open_numbers, read_rdm_file
from brainlayers.study.arrays.rdm_labels import named_stimuli, numbered_rows, owners, stimulus_ids
from brainlayers.study.arrays.rdm_layout import as_square
from brainlayers.study.arrays.similarities import as_dissimilarities
from brainlayers.study.files.bids import SUBJECT, fetched
from brainlayers.study.files.stimuli import STIMULI_FILE, read_stimuli
from brainlayers.study.given.run_labels import RUNS_FILE, read_runs
from brainlayers.study.listing.layout import part_files
from brainlayers.study.roi_table import RoiRow, Values, read_roi_table

# Bytes for each value in a file: a few working copies in double precision.
_WORKING_BYTES = 40
# Files that cannot be data. Any other file that is not read is refused.
_DOCUMENTS = (".md", ".rst", ".json", ".pdf", ".png", ".jpg", ".svg", ".py", ".m", ".ipynb", ".dvc")
_DOCUMENT_NAMES = ("readme", "license", "licence", "changes", "notes", "thumbs", "desktop")
_LAYOUT = f"rdms/<ROI> ending in {listing(RDM_SUFFIXES)}, or responses/sub-<id>/<ROI>.npy"


@dataclass(frozen=True)
class GivenRdms:
    values: Array
    """RDMs × stimuli × stimuli."""
    subjects: list[str]
    """Of each RDM; a subject with several sessions is there several times."""
    stimuli: list[str]
    were_similarities: bool
    named: bool
    """Whether the subjects' names come from the file."""
    repeated_over: list[str]
    """The file's lists, such as `session`, that may tell one subject's RDMs apart."""


@dataclass(frozen=True)
class GivenResponses:
    values: Array
    """stimuli × units × repeats, left on disk."""
    stimuli: list[str]
    runs: Array | None
    """stimuli × repeats, as `read_runs` gives them; None where the study does not say."""


@dataclass
class Given:
    """By ROI, and for responses then by subject."""

    rdms: dict[str, GivenRdms] = field(default_factory=dict)
    responses: dict[str, dict[str, GivenResponses]] = field(default_factory=dict)
    rois: dict[str, RoiRow] = field(default_factory=dict)
    unread: list[Path] = field(default_factory=list)
    """Documents that lie among the data, relative to the study folder."""


def read_given(folder: Path) -> Given:
    """All that lies under rdms/ and responses/, or an error that lists the problem of every file."""
    stimuli = read_stimuli(folder) if (folder / STIMULI_FILE).exists() else None
    files = sorted(file for file in part_files(folder, "given").files if len(file.parts) > 1)
    given = Given(rois=read_roi_table(folder, sorted({f.stem for f in files if f.name != RUNS_FILE})))
    problems: list[str] = []
    for file in files:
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
    refuse(dict.fromkeys(problems))
    if not given.rdms and not given.responses:
        raise InputError(f"{folder} has no {_LAYOUT}. Other files there: {listing(given.unread)}.")
    _share_names(given)
    return given


def read_rdms(path: Path, stimuli: pd.DataFrame | None, stated: RoiRow) -> GivenRdms:
    """One file of RDMs. Subjects that it does not name are called after it: `IT-01`, `IT-02`…"""
    file = read_rdm_file(path)
    require_memory(2 * _WORKING_BYTES * file.values.size, f"Reading {path}", "Average over sessions first.")
    named = named_stimuli(file, stimuli, path)
    n_stimuli = len(named) if named else None if stimuli is None else len(stimuli)
    values = as_square(file.values, n_stimuli, str(path))
    ids = stimulus_ids(file, values.shape, stimuli, path)
    subjects = [
        owner if isinstance(owner, str) else f"{path.stem}-{owner:02}"
        for owner in owners(file, values.shape, stated.rdms_of, path)
    ]
    # Where they hold only noise, cross-validated distances look like correlations.
    distances = any(word in file.measure for word in ("dissimilarities", "crossnobis", "_cv"))
    in_file: Values | None = "similarities" if file.measure == "similarities" else None
    kind = stated.values or ("dissimilarities" if distances else in_file)
    values, were_similarities = as_dissimilarities(values, str(path), kind)
    repeated_over = [name for name, own in (file.repeats | file.descriptors).items() if len(set(own)) > 1]
    return GivenRdms(values, subjects, ids, were_similarities, bool(file.subjects), repeated_over)


def _share_names(given: Given) -> None:
    """Unnamed subjects are the same people in all human ROIs only if nothing speaks against it."""
    human = [roi for roi in [*given.rdms, *given.responses] if given.rois.get(roi, RoiRow()).kind == "human"]
    unnamed = {roi: rdms for roi, rdms in given.rdms.items() if roi in human and not rdms.named}
    if len(unnamed) == len(human) and len({len(set(rdms.subjects)) for rdms in unnamed.values()}) == 1:
        for roi, rdms in unnamed.items():
            given.rdms[roi] = replace(rdms, subjects=["sub" + s.removeprefix(roi) for s in rdms.subjects])


def _add_file(given: Given, folder: Path, file: Path, stimuli: pd.DataFrame | None) -> None:
    path, roi, suffix = folder / file, file.stem, file.suffix.lower()
    match file.parts:
        case ("rdms", _) if suffix in RDM_SUFFIXES:
            if roi in given.rdms:
                raise InputError(f"{path} is the second file of RDMs for {roi}. Keep one, or rename one.")
            given.rdms[roi] = read_rdms(fetched(path), stimuli, given.rois.get(roi, RoiRow()))
        case ("responses", subject, name) if suffix == ".npy" or name == RUNS_FILE:
            if not SUBJECT.fullmatch(subject):
                raise InputError(f"{path.parent} should be named sub-<id>, with letters and digits only.")
            if (row := given.rois.get(roi)) and (row.values or row.rdms_of):
                raise InputError(f"{path} holds responses, not RDMs. Empty its `values` and `rdms_of`.")
            if name != RUNS_FILE:
                responses = _open_responses(fetched(path), stimuli)
                given.responses.setdefault(roi, {})[subject] = responses
        case _ if suffix in _DOCUMENTS or roi.lower() in _DOCUMENT_NAMES:
            given.unread.append(file)
        case _:
            raise InputError(f"{path} would not be read. Save it as {_LAYOUT}, or move it elsewhere.")


def _open_responses(path: Path, stimuli: pd.DataFrame | None) -> GivenResponses:
    values = open_numbers(path)
    if values.ndim not in (2, 3) or (stimuli is not None and len(values) != len(stimuli)):
        rows = "stimuli" if stimuli is None else len(stimuli)
        raise InputError(
            f"{path} has shape {values.shape}, but should be ({rows}, units) or ({rows}, units, repeats), "
            f"with one row for each row of {STIMULI_FILE}."
        )
    require_memory(_WORKING_BYTES * values.size, f"Reading {path}", "Split the ROI, or average its repeats.")
    values, ids, table = np.atleast_3d(values), numbered_rows(len(values), stimuli), path.with_name(RUNS_FILE)
    runs = read_runs(table, ids, np.isfinite(values).sum(axis=1) > 0) if table.exists() else None
    return GivenResponses(values, ids, runs)
