"""Refusing a job that cannot fit, before it starts."""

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
