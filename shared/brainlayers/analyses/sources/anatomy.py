"""A subject's forward model: the one that the study gives, or one made from its anatomy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mne

from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.meg.recordings.files import reading
from brainlayers.study.files.bids import fetched
from brainlayers.study.listing.layout import freesurfer_folder, part_files

TEMPLATE = "fsaverage"


@dataclass(frozen=True)
class Anatomy:
    subjects_dir: Path
    subject: str
    forward: Path | None
    """If there is none, `trans` and `conductor` are there to make one."""
    trans: Path | None
    conductor: Path | None
    """A BEM solution, or the inner skull's surface."""

    def has_cortex(self, subject: str) -> bool:
        """Whether `subject`, this one or the template, has surfaces that can be mapped to another's."""
        names = [f"{side}.{surface}" for side in ("lh", "rh") for surface in ("white", "sphere.reg")]
        return all(fetched(self.subjects_dir / subject / "surf" / name).exists() for name in names)


def find_anatomy(folder: Path, subjects: Sequence[str]) -> tuple[dict[str, Anatomy], list[str]]:
    """The anatomy of those `subjects` who have enough of it, and what each of the others lacks."""
    place = freesurfer_folder(folder)
    root = folder / place
    files = [
        file.relative_to(place) for file in part_files(folder, "anatomy").files if file.is_relative_to(place)
    ]
    found, lacking, problems = {}, [], []
    for subject in subjects:
        forwards, transforms = (
            [root / file for file in _files_of(files, subject, f"*[-_]{kind}.fif")]
            for kind in ("fwd", "trans")
        )
        bem = [root / file for file in files if file.parent == Path(subject, "bem")]
        conductors = [path for path in bem if path.match("*-bem-sol.fif")]
        conductors.sort(key=lambda path: -path.stat().st_size if path.exists() else 0)
        conductors += [path for path in bem if path.name == "inner_skull.surf"]
        if len(choices := forwards or transforms) > 1:
            problems.append(f"{root} has {listing(path.name for path in choices)} for {subject}. Keep one.")
        elif forwards:
            found[subject] = Anatomy(root, subject, fetched(forwards[0]), None, None)
        elif transforms and conductors:
            found[subject] = Anatomy(root, subject, None, fetched(transforms[0]), fetched(conductors[0]))
        else:
            lacking.append(
                f"{subject} has no forward model. Under {place / subject}, add a *-fwd.fif, or a "
                "*-trans.fif together with bem/*-bem-sol.fif or bem/inner_skull.surf."
            )
    refuse(problems if found else problems + [f"{folder}: {problem}" for problem in lacking])
    return found, lacking


def check_anatomy(anatomy: Anatomy, info: mne.Info, sensors: list[str]) -> None:
    """Refuse what `forward_model` would, without computing one."""
    if anatomy.forward:
        _given_forward(anatomy.forward, sensors)
        return
    with reading(anatomy.trans or anatomy.subjects_dir):
        mne.read_trans(anatomy.trans)
    with reading(anatomy.conductor or anatomy.subjects_dir):
        solved = anatomy.conductor and anatomy.conductor.suffix == ".fif"
        layered = len(mne.read_bem_surfaces(anatomy.conductor)) == 3 if solved else _has_skull(anatomy)
    _modelled(anatomy, info, layered)


def forward_model(anatomy: Anatomy, info: mne.Info, sensors: list[str], spacing_mm: int) -> mne.Forward:
    """For the `sensors` of `info`: on the cortex where there are surfaces, and otherwise on a grid."""
    if anatomy.forward:
        return _given_forward(anatomy.forward, sensors)
    with reading(anatomy.subjects_dir / anatomy.subject):
        bem = _conductor(anatomy, wants_eeg="eeg" in info.get_channel_types())
        if anatomy.has_cortex(anatomy.subject):
            where = {"subject": anatomy.subject, "subjects_dir": anatomy.subjects_dir}
            sources = mne.setup_source_space(spacing=spacing_mm, add_dist=False, **where)
        else:
            sources = mne.setup_volume_source_space(pos=float(spacing_mm), bem=bem)
    meg, eeg = _modelled(anatomy, info, layered=len(bem["surfs"]) == 3)
    with reading(anatomy.trans or anatomy.subjects_dir):
        return mne.make_forward_solution(
            info, anatomy.trans, sources, bem, meg=meg, eeg=eeg, mindist=5.0, ignore_ref=not info["comps"]
        )


def _given_forward(path: Path, sensors: list[str]) -> mne.Forward:
    with reading(path):
        forward = mne.read_forward_solution(path)
    if not set(sensors) & set(forward.ch_names):
        raise InputError(
            f"{path} is for sensors {listing(forward.ch_names, 3)}, but the data have {listing(sensors, 3)}. "
            "Make it again for this recording."
        )
    return forward


def _modelled(anatomy: Anatomy, info: mne.Info, layered: bool) -> tuple[bool, bool]:
    """Whether the MEG, and whether the EEG, can have a forward model. Refuses if neither can."""
    kinds = set(info.get_channel_types())
    meg = bool(kinds & {"grad", "mag"}) and info["dev_head_t"] is not None
    eeg = "eeg" in kinds and layered and info.get_montage() is not None
    if not (meg or eeg):
        raise InputError(
            f"{anatomy.subjects_dir / anatomy.subject}: no forward model can be made. MEG needs a head "
            "position in the recording. EEG needs electrode positions there, and a BEM of three layers."
        )
    return meg, eeg


def _has_skull(anatomy: Anatomy) -> bool:
    return (anatomy.subjects_dir / anatomy.subject / "bem/outer_skull.surf").exists()


def _conductor(anatomy: Anatomy, wants_eeg: bool) -> mne.bem.ConductorModel:
    if anatomy.conductor and anatomy.conductor.suffix == ".fif":
        return mne.read_bem_solution(anatomy.conductor)
    conductivity = (0.3, 0.006, 0.3) if wants_eeg and _has_skull(anatomy) else (0.3,)
    surfaces = mne.make_bem_model(
        anatomy.subject, conductivity=conductivity, subjects_dir=anatomy.subjects_dir
    )
    return mne.make_bem_solution(surfaces)


def _files_of(files: list[Path], subject: str, pattern: str) -> list[Path]:
    """Those in the subject's folder, or elsewhere and named after the subject."""
    named = re.compile(rf"(^|/){re.escape(subject)}(?![A-Za-z0-9+])")
    return sorted(file for file in files if file.match(pattern) and named.search(file.as_posix()))
