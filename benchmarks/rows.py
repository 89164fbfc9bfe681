"""One row of the benchmark table, and the clock that measures it."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from typing import TypeVar

from joblib.externals.loky import get_reusable_executor

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    """The peer, and the fraction of the work on which it was timed."""
    seconds: float
    peer_seconds: float | None
    """Scaled to the whole work; None where there is no peer."""
    agreement: str
    """How far the answers differ. A benchmark whose answers disagree raises instead."""
    peak_gb: float | None = None
    """Our peak memory, read before the peer runs."""


def measure(name: str) -> Row:
    try:
        return import_module(f"benchmarks.{name}").measure()
    finally:
        # A peer's idle workers would keep this process alive for minutes.
        get_reusable_executor().shutdown()


def alone(function: Callable[[], T]) -> T:
    """Call `function` in a process of its own, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function).result()


def duration(seconds: float) -> str:
    return f"{seconds:,.0f} s" if seconds >= 100 else f"{seconds:.3g} s"


def timed(function: Callable[[], T]) -> tuple[T, float]:
    """The result, and the wall-clock seconds that it took."""
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def peak_gb() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
