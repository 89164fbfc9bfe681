"""Splitting a study folder into parts, and fingerprinting each.

DVC cannot depend on a file that may be absent. Stages depend on their part's index file instead, which
changes only when one of the part's files does.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from brainlayers.core.atomic import atomic_folder
from brainlayers.core.errors import InputError
from brainlayers.core.progress import progress
from brainlayers.study.parts import DESCRIPTION_FILE, SUBJECT_NAME
from brainlayers.study.stimuli import STIMULI_FILE, read_stimuli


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


def subjects_with(kind: str, parts: Iterable[str]) -> list[str]:
    """The subjects that have a part of this kind, `bold` or `meg`."""
    return sorted(part.partition("/")[0] for part in parts if part.endswith(f"/{kind}"))


def write_index(study: str, folder: Path, out: Path) -> None:
    """One JSON file per part under `out`."""
    about = {"study": study, "folder": folder.as_posix(), **_description(folder)}
    parts = _files_read(folder)
    with atomic_folder(out) as draft:
        for part, files in progress(parts.items(), f"Indexing {study}", len(parts)):
            hashes = {file.as_posix(): _hash(folder / file) for file in files}
            entry = {**about, "subject": part.rpartition("/")[0], "files": hashes}
            path = draft / f"{part}.json"
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(entry, indent=1), encoding="utf-8")


def _files_read(folder: Path) -> dict[str, list[Path]]:
    """Each part's own files, and those that it shares with others."""
    own = defaultdict(list, find_parts(folder))
    table = own["stimuli"]
    images = read_stimuli(folder).get("stim_file", []) if table else []
    parts = {part: own[part] for part in ("given", "behaviour", "anatomy") if part in own}
    parts["stimuli"] = table + [Path(file) for file in images]
    if "given" in parts:
        parts["given"] += table
    for kind in ("bold", "meg"):
        for subject in subjects_with(kind, own):
            sidecars = own["sidecars"] + own[f"{subject}/sidecars"]
            parts[f"{subject}/{kind}"] = own[f"{subject}/{kind}"] + sidecars + table
    for subject in subjects_with("bold", own):
        parts[f"{subject}/rois"] = own[f"{subject}/rois"] + own["roi_labels"]
    return parts


def _description(folder: Path) -> dict[str, object]:
    path = folder / DESCRIPTION_FILE
    try:
        fields = json.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
        return {
            "simulated": fields.get("Simulated") is True,
            "credit": str(fields.get("HowToAcknowledge", "")),
        }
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
    return (found.group() for name in file.parts if (found := SUBJECT_NAME.match(name)))


def _hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
