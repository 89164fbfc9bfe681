"""The error that users see."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Problems in the user's files or parameters, each naming the place, the cause and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


def refuse(problems: Iterable[str]) -> None:
    """Raise all of `problems` at once, if there are any."""
    if found := list(problems):
        raise InputError(*found)


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """Add whatever the block refuses to `problems`, and go on."""
    try:
        yield
    except InputError as error:
        problems += error.problems


def gather(checks: Iterable[Callable[[], object]]) -> list[str]:
    """The problems of all of `checks`, so that one does not hide the next."""
    problems: list[str] = []
    for check in checks:
        with noting(problems):
            check()
    return problems


def listing(names: Iterable[object], limit: int = 12) -> str:
    """`a, b, c and 9 more`, for messages."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest if texts else "none"


def spelling_hint(word: str, choices: Iterable[str]) -> str:
    """` Did you mean 'x'?`, or nothing where no choice is close."""
    close = get_close_matches(word, list(choices), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""
