"""Folders that appear whole or not at all, and never in place of someone's own files."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from brainlayers.core.errors import InputError, listing

GENERATED = ".generated"


@contextmanager
def atomic_folder(path: Path, marker: str = GENERATED) -> Iterator[Path]:
    """Yield an empty sibling of `path`, and rename it to `path` if the block succeeds.

    An existing folder is replaced only if it holds the file `marker`. The default marker is written here,
    and lists the folder's contents, so that files added or edited since are not deleted either.
    """
    path = path.absolute()
    require_replaceable(path, marker)
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    draft = partial / "new"
    draft.mkdir(parents=True)
    try:
        yield draft
        if marker == GENERATED:
            (draft / marker).write_text(json.dumps(_contents(draft), indent=0), encoding="utf-8")
        if path.exists():
            path.rename(partial / "old")
        draft.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def require_replaceable(path: Path, marker: str = GENERATED) -> None:
    """Refuse to write at `path` if that would delete anything that brainlayers did not write."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not (path / marker).is_file():
        raise InputError(f"{path} exists and was not written by brainlayers. Move it, or write elsewhere.")
    # The first release left its marker empty.
    if marker == GENERATED and (listed := (path / marker).read_text(encoding="utf-8")):
        written = json.loads(listed)
        if own := [name for name, digest in _contents(path).items() if written.get(name) != digest]:
            raise InputError(
                f"{path} is written by the pipeline, but holds files that may be yours: {listing(own, 3)}. "
                "Move the folder elsewhere to keep them, or delete it."
            )


def _contents(folder: Path) -> dict[str, str]:
    return {
        file.relative_to(folder).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.name not in (GENERATED, ".DS_Store")
    }
