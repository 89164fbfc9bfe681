"""Which changes in the metrics change what a scientist would conclude."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.metrics.files import is_p_value


@dataclass(frozen=True)
class Change:
    file: str
    key: str
    old: Any
    new: Any
    reason: str


def changed_conclusions(
    diff: Mapping[str, Mapping[str, Mapping[str, Any]]], intervals: Mapping[str, Sequence[float | None]]
) -> Iterator[Change]:
    """From DVC's metrics diff (file → key → old, new) and the old revision's intervals.json."""
    for path, entries in diff.items():
        file = path.removeprefix("metrics/")
        for key, values in entries.items():
            old, new = values.get("old"), values.get("new")
            if old != new and (reason := _reason(key, old, new, intervals.get(f"{file}:{key}"))):
                yield Change(file.removesuffix(".json"), key, old, new, reason)


def as_markdown(changes: Sequence[Change]) -> str:
    if not changes:
        return "No conclusion changed."
    rows = [(change.file, change.key, change.old, change.new, change.reason) for change in changes]
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in rows]
    return "\n".join(["| Result | Metric | Was | Is | Change |", "|---|---|---|---|---|", *lines])


def _reason(key: str, old: Any, new: Any, interval: Sequence[float | None] | None) -> str | None:
    name = key.rpartition(".")[2]
    if is_p_value(name):
        was, now = (p is not None and p <= ALPHA for p in (old, new))
        return None if was == now else "now significant" if now else "no longer significant"
    if isinstance(old, str | bool) or isinstance(new, str | bool):
        return f"{name.replace('_', ' ')} changed"
    low, high = interval or (None, None)
    if low is None or high is None or old is None:
        return None
    if new is None:
        return "no longer computed"
    return None if min(low, old) <= new <= max(high, old) else f"left its interval, {low} to {high}"


def _cell(value: object) -> str:
    """Users' labels stay text: no markup, link or mention survives."""
    text = "none" if value is None else " ".join(str(value).split())
    return re.sub(r"[&<>|\\`*\[\]@~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", lambda m: f"&#{ord(m[0])};", text)
