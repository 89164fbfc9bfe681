"""A subject's forward model: the one that the study gives, or one made from its anatomy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mne

from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.meg.recordings import reading

FREESURFER = Path("derivatives/freesurfer")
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
        return all((self.subjects_dir / subject / "surf" / name).exists() for name in names)


def find_anatomy(folder: Path, subjects: Sequence[str]) -> tuple[dict[str, Anatomy], list[str]]:
    """The anatomy of those `subjects` who have enough of it, and what each of the others lacks."""
    root = folder / FREESURFER
    found, lacking, problems = {}, [], []
    for subject in subjects:
        forwards, transforms = (_files_of(root, subject, f"*[-_]{kind}.fif") for kind in ("fwd", "trans"))
        bem = root / subject / "bem"
        conductors = sorted(bem.glob("*-bem-sol.fif"), key=lambda path: -path.stat().st_size)
        conductors += bem.glob("inner_skull.surf")
        if len(choices := forwards or transforms) > 1:
            problems.append(f"{root} has {listing(path.name for path in choices)} for {subject}. Keep one.")
        elif forwards:
            found[subject] = Anatomy(root, subject, forwards[0], None, None)
        elif transforms and conductors:
            found[subject] = Anatomy(root, subject, None, transforms[0], conductors[0])
        else:
            lacking.append(
                f"{subject} has no forward model. Under {FREESURFER / subject}, add a *-fwd.fif, or a "
                "*-trans.fif together with bem/*-bem-sol.fif or bem/inner_skull.surf."
            )
    refuse(problems if found else problems + [f"{folder}: {problem}" for problem in lacking])
    return found, lacking


def forward_model(anatomy: Anatomy, info: mne.Info, spacing_mm: int) -> mne.Forward:
    """For the sensors of `info`: on the cortex where there are surfaces, and otherwise on a grid."""
    if anatomy.forward:
        with reading(anatomy.forward):
            return mne.read_forward_solution(anatomy.forward)
    with reading(anatomy.subjects_dir / anatomy.subject):
        bem = _conductor(anatomy, wants_eeg="eeg" in info.get_channel_types())
        if anatomy.has_cortex(anatomy.subject):
            where = {"subject": anatomy.subject, "subjects_dir": anatomy.subjects_dir}
            sources = mne.setup_source_space(spacing=spacing_mm, add_dist=False, **where)
        else:
            sources = mne.setup_volume_source_space(pos=float(spacing_mm), bem=bem)
    kinds = set(info.get_channel_types())
    meg = bool(kinds & {"grad", "mag"}) and info["dev_head_t"] is not None
    eeg = "eeg" in kinds and len(bem["surfs"]) == 3 and info.get_montage() is not None
    if not (meg or eeg):
        raise InputError(
            f"{anatomy.subjects_dir / anatomy.subject}: no forward model can be made. MEG needs a head "
            "position in the recording. EEG needs electrode positions there, and a BEM of three layers."
        )
    with reading(anatomy.trans or anatomy.subjects_dir):
        return mne.make_forward_solution(
            info, anatomy.trans, sources, bem, meg=meg, eeg=eeg, mindist=5.0, ignore_ref=not info["comps"]
        )


def _conductor(anatomy: Anatomy, wants_eeg: bool) -> mne.bem.ConductorModel:
    if anatomy.conductor and anatomy.conductor.suffix == ".fif":
        return mne.read_bem_solution(anatomy.conductor)
    layered = wants_eeg and (anatomy.subjects_dir / anatomy.subject / "bem/outer_skull.surf").exists()
    conductivity = (0.3, 0.006, 0.3) if layered else (0.3,)
    surfaces = mne.make_bem_model(
        anatomy.subject, conductivity=conductivity, subjects_dir=anatomy.subjects_dir
    )
    return mne.make_bem_solution(surfaces)


def _files_of(root: Path, subject: str, pattern: str) -> list[Path]:
    """Files in the subject's folder, or elsewhere under `root` and named after the subject."""
    named = re.compile(rf"(^|/){re.escape(subject)}(?![A-Za-z0-9])")
    paths = {*root.rglob(pattern), *(root / subject).rglob(pattern)}
    return sorted(p for p in paths if named.search(p.relative_to(root).as_posix()) and p.name[0] != ".")
