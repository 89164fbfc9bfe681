"""Spreading independent jobs over workers. Their number never changes a result, so DVC does not track it."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed

from brainlayers.core.errors import InputError
from brainlayers.core.progress import progress

T = TypeVar("T")
R = TypeVar("R")


def spread(function: Callable[[T], R], jobs: Sequence[T], description: str) -> list[R]:
    """`function` of each job, in order. A job carries its own seed, and both must pickle."""
    workers = os.environ.get("BRAINLAYERS_WORKERS", "1")
    if not workers.isdecimal() or int(workers) < 1:
        raise InputError(f"BRAINLAYERS_WORKERS is {workers!r}, but should be a number of processes.")
    results = Parallel(int(workers), return_as="generator")(delayed(function)(job) for job in jobs)
    return list(progress(results, description, len(jobs)))
