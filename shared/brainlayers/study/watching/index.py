"""Splitting a study folder into parts, and fingerprinting each.

DVC cannot depend on a file that may be absent. Stages depend on their part's index file instead, which
changes only when one of the part's files does, or one of the columns of stimuli.tsv that the part has.
"""

import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from brainlayers.core.atomic import atomic_folder
from brainlayers.core.errors import InputError
from brainlayers.core.params import user_path
from brainlayers.study.files.folders import visible_entries
from brainlayers.study.files.parts import FOLDER_FILE
from brainlayers.study.watching.fingerprints import fingerprints
from brainlayers.study.watching.memory import recall, remember

# Looking over more names than this would take longer than sorting the study into parts again.
_MOST_NAMES = 30_000
_MARK = "outdated.txt"
_LIBRARY = Path(__file__).parents[2]


def write_index(study: str, folder: Path, out: Path) -> None:
    """One JSON file per part under `out`. `folder` is as the parameters give it."""
    texts = _index(study, folder)
    with atomic_folder(out) as draft:
        for name, text in texts.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text, encoding="utf-8")


def mark_if_outdated(index: Path, folders: Mapping[str, Path]) -> None:
    """Add a file to `index`, so that DVC makes it again, unless it describes these studies as they are now.

    DVC takes longer to record a stage than this takes to look, so the index is not simply made on every run.
    """
    if not _is_current(index, folders):
        # Also where there is none, or `dvc repro --pull` would fetch an index of someone else's files.
        index.mkdir(parents=True, exist_ok=True)
        # New text each time, in case `dvc commit` has recorded an earlier mark.
        (index / _MARK).write_text(uuid.uuid4().hex, encoding="utf-8")


def _is_current(index: Path, folders: Mapping[str, Path]) -> bool:
    try:
        names = {entry.name for entry in visible_entries(index)}
        return names == folders.keys() and all(
            _stored(index / study) == _index(study, folder) for study, folder in folders.items()
        )
    except (OSError, InputError):
        return False  # index_study reports it, unless a stage before it writes the study.


def _stored(place: Path) -> dict[str, str]:
    return {
        file.relative_to(place).as_posix(): file.read_text(encoding="utf-8")
        for file in place.rglob("[!.]*")
        if file.is_file()
    }


def _index(study: str, folder: Path) -> dict[str, str]:
    return {FOLDER_FILE: folder.as_posix(), **_texts(study, user_path(folder.as_posix()))}


def _texts(study: str, top: Path) -> dict[str, str]:
    """Those of the last run, if the folder's outline and the contents of each watched file are the same."""
    outline, last = _outline(top), recall(f"index.{study}")
    is_same = outline and outline == last.get("outline")
    if is_same and fingerprints(last["hashes"], f"studies.{study}", top) == last["hashes"]:
        return dict(last["texts"])
    # This brings in pandas, which takes longer than all of the above.
    from brainlayers.study.watching.entries import index_entries

    texts, hashes, is_published = index_entries(study, top)
    # A published layout also looks for files beside the study's folder.
    if outline and not is_published:
        remember(f"index.{study}", {"outline": outline, "hashes": hashes, "texts": texts})
    return texts


def _outline(top: Path) -> str | None:
    """A hash of what decides which files are watched: all that lies in `top`, and the code that lists it.

    None for a folder that is too large, or cannot be looked over whole.
    """
    try:
        lines = list(islice(_states(str(top.resolve()), frozenset()), _MOST_NAMES + 1))
    except (OSError, InputError):
        return None
    digest = hashlib.sha256(os.fsencode("\0".join(lines)))
    for file in sorted([*_LIBRARY.glob("core/*.py"), *_LIBRARY.glob("study/**/*.py")]):
        digest.update(file.read_bytes())
    return digest.hexdigest() if len(lines) <= _MOST_NAMES else None


def _states(folder: str, above: frozenset[tuple[int, int]]) -> Iterator[str]:
    """A line for each folder, file and broken link that is not hidden. Links are followed."""
    for entry in visible_entries(Path(folder)):
        try:
            info = entry.stat()
        except FileNotFoundError:
            yield f"{entry.path} broken"
            continue
        if not entry.is_dir():
            yield f"{entry.path} {info.st_size} {info.st_mtime_ns}"
        elif (place := (info.st_dev, info.st_ino)) not in above:
            yield f"{entry.path}/"
            yield from _states(entry.path, above | {place})
