"""What the headers, sidecars and tables say about a subject's runs. No image data are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, noting, refuse
from brainlayers.fmri.bids import BoldFile, find_runs, reading_nifti
from brainlayers.fmri.bold_settings import BoldStudy, PreprocessSettings
from brainlayers.fmri.confounds import Confounds, read_confounds
from brainlayers.fmri.events import read_events
from brainlayers.fmri.physio import PhysioFile, find_physio
from brainlayers.study.stimuli import known_stimuli

_SECONDS = {"msec": 1e-3, "usec": 1e-6}
_TR_RANGE = (0.05, 30.0)
_MIN_VOLUMES = 10


@dataclass(frozen=True)
class Run:
    file: BoldFile
    role: str
    image: nib.Nifti1Image
    tr: float
    slice_axis: int
    slice_times: Array
    """Seconds from the start of a volume to each slice along that axis."""
    events: pd.DataFrame
    physio: list[PhysioFile]
    confounds: Confounds | None
    """fMRIPrep's; None for a raw run."""
    notes: list[str]


def describe_runs(folder: Path, subject: str, study: BoldStudy, settings: PreprocessSettings) -> list[Run]:
    """The subject's runs, the main experiment's first, or an error with the problems of them all."""
    stimuli = known_stimuli(folder)
    runs = []
    problems: list[str] = []
    for file, role in find_runs(folder, subject, study).items():
        with noting(problems):
            runs.append(_describe(file, role, stimuli, settings))
    refuse(dict.fromkeys(problems))
    first = runs[0]
    if first.file.preprocessed or not settings.motion_correction:
        refuse(
            f"{run.file.path} is on another grid than {first.file.path.name}. Switch on motion_correction "
            "for raw runs, or choose an anatomical `bold.space` of fMRIPrep."
            for run in runs
            if run.image.shape[:3] != first.image.shape[:3]
            or not np.allclose(run.image.affine, first.image.affine, atol=1e-3)
        )
    return runs


def _describe(file: BoldFile, role: str, stimuli: pd.DataFrame | None, settings: PreprocessSettings) -> Run:
    with reading_nifti(file.path):
        image = nib.load(file.path)
    if image.ndim != 4 or image.shape[3] < _MIN_VOLUMES:
        raise InputError(
            f"{file.path} has shape {image.shape}, but a run is 4-D with at least {_MIN_VOLUMES} volumes. "
            "Move it out of the study."
        )
    sidecar = file.sidecar()
    tr, notes = _repetition_time(file.path, image.header, sidecar)
    events_file = _companion(file, "_events.tsv")
    events, event_notes = read_events(events_file, role, image.shape[3] * tr, stimuli)
    confounds = None
    if file.preprocessed:
        confounds = read_confounds(
            _companion(file, "_desc-confounds_*.tsv"), settings.confounds, image.shape[3]
        )
        if confounds.n_filled:
            notes.append(f"Missing confound values were set to their column's mean: {confounds.n_filled}.")
    physio = find_physio(file) if settings.retroicor and not file.preprocessed else []
    axis, slice_times = _slice_times(file, image.shape, tr, sidecar)
    return Run(file, role, image, tr, axis, slice_times, events, physio, confounds, notes + event_notes)


def _companion(file: BoldFile, ending: str) -> Path:
    if not (found := file.companions(ending)):
        raise InputError(f"{file.path} has no {file.run}{ending}. Add it, or move the run out of the study.")
    return found[-1]


def _repetition_time(path: Path, header: Any, sidecar: dict[str, Any]) -> tuple[float, list[str]]:
    stated = round(float(header.get_zooms()[3]) * _SECONDS.get(header.get_xyzt_units()[1], 1), 6)
    tr = sidecar.get("RepetitionTime", stated)
    if not isinstance(tr, int | float) or not _TR_RANGE[0] <= tr <= _TR_RANGE[1]:
        raise InputError(
            f"{path} has a repetition time of {tr!r}. Give RepetitionTime in its JSON sidecar, as a number "
            "of seconds."
        )
    if "RepetitionTime" not in sidecar:
        return tr, [f"No sidecar gives RepetitionTime, so the header's {tr:g} s was used."]
    if abs(tr - stated) > 1e-3:
        return tr, [f"The header's TR is {stated:g} s and the sidecar's {tr:g} s. The sidecar's was used."]
    return tr, []


def _slice_times(
    file: BoldFile, shape: tuple[int, ...], tr: float, sidecar: dict[str, Any]
) -> tuple[int, Array]:
    direction = sidecar.get("SliceEncodingDirection", "k")
    try:
        axis = "ijk".index(direction[0])
        times = np.array(sidecar.get("SliceTiming", [0] * shape[axis]), float)
        if file.preprocessed:
            # Resampling has mixed the slices, and slice-time correction has moved them all to StartTime.
            times = np.full(shape[axis], sidecar.get("StartTime", times.mean()), float)
        if times.shape != (shape[axis],) or not ((times >= 0) & (times <= tr)).all():
            raise ValueError(f"there should be {shape[axis]} times from 0 to {tr:g} s")
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"{file.path}: mend SliceTiming, SliceEncodingDirection or StartTime in its sidecar: {error}."
        ) from error
    return axis, times[::-1] if direction.endswith("-") else times
