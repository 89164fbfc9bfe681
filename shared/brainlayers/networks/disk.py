"""Refusing a job that would fill the disk, before it starts."""

import shutil
from pathlib import Path

from brainlayers.core.errors import InputError


def require_disk(n_bytes: float, path: Path, job: str, remedy: str) -> None:
    """Refuse `job` if `n_bytes` will not fit where `path` is to be written."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    if n_bytes > free:
        raise InputError(
            f"{job} needs about {n_bytes / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. "
            f"{remedy}"
        )
