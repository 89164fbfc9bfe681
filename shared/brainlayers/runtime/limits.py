"""Refusing a job that cannot fit, before it starts."""

import shutil
from pathlib import Path

import psutil

from brainlayers.core.errors import InputError

MEMORY_SHARE = 0.8


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Refuse `job` if its estimate of `n_bytes` is more than this machine can give."""
    limit = MEMORY_SHARE * psutil.virtual_memory().total
    if n_bytes > limit:
        raise InputError(
            f"{job} needs about {n_bytes / 1e9:.1f} GB of memory, and the limit on this machine is "
            f"{limit / 1e9:.1f} GB. {remedy}"
        )


def require_disk(n_bytes: float, path: Path, job: str, remedy: str) -> None:
    """Refuse `job` if `n_bytes` will not fit where `path` is to be written."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    if n_bytes > free:
        raise InputError(
            f"{job} needs about {n_bytes / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. "
            f"{remedy}"
        )
