"""Progress bars, drawn only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

T = TypeVar("T")

_console = Console(stderr=True)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """`items`, with a bar that vanishes when they end."""
    return track(
        items, escape(description), total, console=_console, transient=True, disable=not _console.is_terminal
    )
