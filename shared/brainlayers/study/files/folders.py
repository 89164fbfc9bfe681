"""Listing a folder whose parts may lie behind links."""

import os
from collections.abc import Iterator
from pathlib import Path

from brainlayers.core.errors import InputError


def files_under(folder: Path) -> list[str]:
    """The paths within `folder` of all that is neither a folder nor hidden, sorted part by part.

    Links are followed, but never back into a folder above them. A link that leads nowhere is listed.
    """
    return list(_walk(folder, "", frozenset()))


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}.") from error
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
        else:
            yield prefix + entry.name
