"""Which files of a study folder make up each part, such as one subject's BOLD."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from brainlayers.core.errors import InputError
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


def files_read(folder: Path) -> dict[str, list[Path]]:
    """Each part's own files, and those that it shares with others."""
    own = defaultdict(list, find_parts(folder))
    table = own["stimuli"]
    images = read_stimuli(folder).get("stim_file", []) if table else []
    parts = {part: own[part] for part in ("given", "time_rdms", "behaviour", "anatomy") if part in own}
    parts["stimuli"] = table + [Path(file) for file in images]
    for part in parts.keys() & {"given", "time_rdms"}:
        parts[part] += table
    for kind in ("bold", "meg"):
        for subject in subjects_with(kind, own):
            sidecars = own["sidecars"] + own[f"{subject}/sidecars"]
            parts[f"{subject}/{kind}"] = own[f"{subject}/{kind}"] + sidecars + table
    for subject in subjects_with("bold", own):
        parts[f"{subject}/rois"] = own[f"{subject}/rois"] + own["roi_labels"]
    return parts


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
        case ("time_rdms.npz" | "time_rdms.mat" | "time_rdms.h5" | "time_rdms.hdf5",):
            return "time_rdms"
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
