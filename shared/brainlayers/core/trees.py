"""The plain containers in which results are gathered."""

from collections.abc import Sequence
from typing import Any

Row = dict[Any, Any]
"""One row of a table, by column."""
Tree = dict[str, Any]
"""Nested dictionaries, such as a store's metrics."""


def branch(tree: Tree, path: Sequence[str]) -> Tree:
    """The subtree at `path`, made where it is missing."""
    for key in path:
        tree = tree.setdefault(key, {})
    return tree
