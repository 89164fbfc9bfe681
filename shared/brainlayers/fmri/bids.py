"""Finding a subject's BOLD images, and the files that BIDS attaches to each."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nibabel.filebasedimages import ImageFileError

from brainlayers.core.errors import InputError, listing, refuse, spelling_hint
from brainlayers.fmri.bold_settings import BoldStudy

FMRIPREP = Path("derivatives/fmriprep")
# Files that differ only in these entities are versions of one run.
_VERSIONS = ("space", "cohort", "res", "desc", "echo", "part", "rec")


@dataclass(frozen=True)
class BoldFile:
    path: Path
    study_folder: Path

    @property
    def preprocessed(self) -> bool:
        return self.path.is_relative_to(self.study_folder / FMRIPREP)

    @property
    def task(self) -> str:
        return entities(self.path).get("task", "")

    @property
    def space(self) -> str:
        found = entities(self.path)
        extras = [f"{key}-{found[key]}" for key in ("cohort", "res") if key in found]
        return "_".join([found.get("space", "native"), *extras])

    @property
    def run(self) -> str:
        """Such as `sub-01_ses-1_task-objects_run-1`."""
        return "_".join(
            pair for pair in self.path.name.split("_")[:-1] if pair.split("-")[0] not in _VERSIONS
        )

    def companions(self, ending: str) -> list[Path]:
        """The files with this `ending` that apply to the run, from the most general to the most specific."""
        root = self.study_folder / FMRIPREP if self.preprocessed else self.study_folder
        above = reversed(self.path.relative_to(root).parents)
        folders = dict.fromkeys([*(self.study_folder / folder for folder in above), self.path.parent])
        own = entities(self.path) | {"desc": ""}
        return [
            path
            for folder in folders
            for path in sorted(folder.glob(f"[!.]*{ending}"), key=lambda path: (path.name.count("_"), path))
            if all(
                key in ("desc", "recording") or own.get(key) == name for key, name in entities(path).items()
            )
        ]

    def sidecar(self) -> dict[str, Any]:
        return merged_json(self.companions("_bold.json"))


def entities(path: Path) -> dict[str, str]:
    """The `key-value` pairs of a file's name. fMRIPrep may write `run-1` for `run-01`, so these are equal."""
    pairs = re.findall(r"(?:^|_)([a-z]+)-([^_]+)(?=_)", path.name)
    return {key: value.lstrip("0") if key == "run" else value for key, value in pairs}


def merged_json(paths: list[Path]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for path in paths:
        try:
            merged.update(**json.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{path} is not a JSON object: {error}") from error
    return merged


@contextmanager
def reading_nifti(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, ImageFileError) as error:
        raise InputError(f"{path} cannot be read as NIfTI ({error}). Export or copy it again.") from error


def find_runs(folder: Path, subject: str, study: BoldStudy) -> dict[BoldFile, str]:
    """Each run that the settings name, with its role: `main` (these come first), `retinotopy` or `localizer`.

    A subject may lack the retinotopy or the localizer, but the study may not.
    """
    files = _images(folder, subject, study)
    others = dict.fromkeys(study.retinotopy, "retinotopy")
    if study.localizer:
        others[study.localizer] = "localizer"
    tasks = sorted({file.task for file in files})
    for task in sorted(set(others) - set(tasks)):
        if not any(folder.glob(f"**/func/*_task-{task}_*")):
            raise InputError(
                f"{folder} has no task '{task}', only {listing(tasks)}.{spelling_hint(task, tasks)}"
            )
    candidates = [task for task in tasks if task not in others and study.task in (None, task)]
    if len(candidates) != 1:
        raise InputError(
            f"{folder / subject} has the tasks {listing(tasks)}. Name the main experiment among them under "
            "`bold.task`. It cannot also be the localizer, since that would be circular."
        )
    roles = {candidates[0]: "main"} | others
    runs = {file: role for task, role in roles.items() for file in files if file.task == task}
    names = [file.run for file in runs]
    refuse(
        f"{file.path} is one of several images of {file.run}. Combine the echoes, or keep one version."
        for file in runs
        if names.count(file.run) > 1
    )
    return runs


def _images(folder: Path, subject: str, study: BoldStudy) -> list[BoldFile]:
    preprocessed = study.source == "fmriprep" or (study.source is None and (folder / FMRIPREP).is_dir())
    root, ending = (folder / FMRIPREP, "_desc-preproc_bold") if preprocessed else (folder, "_bold")
    paths = [
        path
        for extension in (".nii", ".nii.gz")
        for path in (root / subject).glob(f"**/func/sub-*{ending}{extension}")
        if entities(path).get("part") != "phase"
    ]
    if not paths:
        raise InputError(
            f"{root / subject} has no func/*{ending}.nii[.gz]. Check the subject and `bold.source`."
        )
    files = [BoldFile(path, folder) for path in sorted(paths, key=_natural_order)]
    spaces = sorted({file.space for file in files})
    chosen = [space for space in spaces if study.space in (None, space)]
    if len(chosen) != 1:
        raise InputError(
            f"{root / subject} has the spaces {listing(spaces)}. Name one of them under `bold.space`."
        )
    return [file for file in files if file.space == chosen[0]]


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits.group().zfill(12), path.name)
