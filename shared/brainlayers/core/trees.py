"""The plain containers in which results are gathered."""

import math
from collections.abc import Sequence
from typing import Any

Row = dict[Any, Any]
"""One row of a table, by column."""
Tree = dict[str, Any]
"""Nested dictionaries, such as a store's metrics."""


class Metrics:
    """The trees `metrics` and `intervals` in the `attrs` of a store being written, made if missing."""

    def __init__(self, attrs: Tree) -> None:
        self.values: Tree = attrs.setdefault("metrics", {})
        self.intervals: Tree = attrs.setdefault("intervals", {})

    def enter(self, path: Sequence[str], /, **values: Any) -> None:
        """Set `values` in the branch at `path`. Keys keep the order in which they were first entered.

        A tuple is (value, low, high). Its 95% interval gets the same place in `intervals`, unless it is NaN.
        """
        branch = _branch(self.values, path)
        for name, value in values.items():
            branch[name], *ends = value if isinstance(value, tuple) else (value,)
            if ends and math.isfinite(ends[0]):
                _branch(self.intervals, path)[name] = ends


def with_interval(row: Row, column: str) -> tuple[float, float, float]:
    """The value in `column` and the row's `low` and `high`, for `Metrics.enter`."""
    return row[column], row["low"], row["high"]


def _branch(tree: Tree, path: Sequence[str]) -> Tree:
    for key in path:
        tree = tree.setdefault(key, {})
    return tree
