"""Splitting a study folder into parts, and fingerprinting each.

DVC cannot depend on a file that may be absent. Stages depend on their part's index file instead, which
changes only when one of the part's files does.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from brainlayers.core.atomic import atomic_folder
from brainlayers.core.errors import InputError
from brainlayers.core.progress import progress
from brainlayers.study.parts import DESCRIPTION_FILE
from brainlayers.study.stimuli import STIMULI_FILE, read_stimuli

_SUBJECT = re.compile(r"sub-[A-Za-z0-9]+")


def list_files(folder: Path) -> list[Path]:
    """The study's files, relative to it and sorted, without hidden ones."""
    if not folder.is_dir():
        raise InputError(f"There is no study folder at {folder}.")
    files = []
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        files += [Path(parent, name).relative_to(folder) for name in names if not name.startswith(".")]
    return sorted(files)


def find_parts(folder: Path) -> dict[str, list[Path]]:
    """Each part that the study has, such as `stimuli` or `sub-01/bold`, with the files that are its own."""
    parts: dict[str, list[Path]] = {}
    for file in list_files(folder):
        if part := _part_of(file):
            parts.setdefault(part, []).append(file)
    return parts


def write_index(study: str, folder: Path, out: Path) -> None:
    """One JSON file per part under `out`."""
    parts = find_parts(folder)
    sidecars = parts.pop("sidecars", [])
    table = parts.setdefault("stimuli", [])[:]
    if table and "stim_file" in (stimuli := read_stimuli(folder)):
        parts["stimuli"] += [Path(file) for file in stimuli["stim_file"]]
    for subject in {part.split("/")[0] for part in parts if part.endswith("/bold")}:
        parts.setdefault(f"{subject}/rois", [])
        parts[f"{subject}/rois"] += parts.get("roi_labels", [])
    parts.pop("roi_labels", None)
    simulated = is_simulated(folder)
    with atomic_folder(out) as draft:
        for part, files in progress(parts.items(), f"Indexing {study}", len(parts)):
            subject, _, kind = part.rpartition("/")
            shared = {"bold": sidecars + table, "meg": sidecars + table, "given": table}.get(kind, [])
            if kind in ("bold", "meg"):
                shared = shared + parts.get(f"{subject}/sidecars", [])
            entry = {"study": study, "folder": folder.as_posix(), "simulated": simulated, "subject": subject}
            hashes = {file.as_posix(): _hash(folder / file) for file in files + shared}
            path = draft / f"{part}.json"
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps({**entry, "files": hashes}, indent=1), encoding="utf-8")


def is_simulated(folder: Path) -> bool:
    path = folder / DESCRIPTION_FILE
    try:
        description: Any = json.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
        return bool(description.get("Simulated", False))
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from error


def _part_of(file: Path) -> str | None:
    subject = next(_subjects_in(file), None)
    match file.parts:
        case (name,) if name == STIMULI_FILE:
            return "stimuli"
        case ("behaviour.tsv",):
            return "behaviour"
        case (name,) if name.endswith((".json", "_events.tsv", "_channels.tsv")):
            # BIDS lets runs inherit these from the top of the study.
            return None if name in (DESCRIPTION_FILE, "participants.json") else "sidecars"
        case ("rdms" | "responses", *_):
            return "given"
        case ("derivatives", "freesurfer", *_):
            return "anatomy"
        case ("rois", *_):
            return f"{subject}/rois" if subject else "roi_labels"
        case ("epochs", *_) if subject:
            return f"{subject}/meg"
        case ("derivatives", "fmriprep", *folders, _) if subject and "func" in folders:
            return f"{subject}/bold"
        case (first, *folders, _) if first == subject:
            if "func" in folders:
                return f"{subject}/bold"
            if {"meg", "eeg"} & set(folders):
                return f"{subject}/meg"
            return f"{subject}/sidecars" if file.suffix in (".json", ".tsv") else None
    return None


def _subjects_in(file: Path) -> Iterator[str]:
    return (found.group() for name in file.parts if (found := _SUBJECT.match(name)))


def _hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
