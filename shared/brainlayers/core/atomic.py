"""Folders that appear whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from brainlayers.core.errors import InputError

GENERATED = ".generated"


@contextmanager
def atomic_folder(path: Path, marker: str = GENERATED) -> Iterator[Path]:
    """Yield an empty sibling of `path`, and rename it to `path` if the block succeeds.

    An existing folder is replaced only if it holds the file `marker`, which this leaves in each folder
    it writes. A mistyped --out therefore cannot delete anyone's data.
    """
    path = path.absolute()
    if path.exists() and (path.is_file() or (any(path.iterdir()) and not (path / marker).exists())):
        raise InputError(f"{path} exists and was not written by brainlayers. Move it, or write elsewhere.")
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    draft = partial / "new"
    draft.mkdir(parents=True)
    try:
        yield draft
        if not (draft / marker).exists():
            (draft / marker).touch()
        if path.exists():
            path.rename(partial / "old")
        draft.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
