"""Reporting a result of release 0.1.0, which a stage run by hand may be given. A pipeline makes it again."""

from collections.abc import Callable

from brainlayers.core.store import Store
from brainlayers.report.page.parts import Section, Table

_METHODS = (
    "Release 0.1.0 made this result, by the methods in its manual, and CHANGELOG.md says how today's differ. "
    "`dvc repro` computes it again."
)
# By kind, the tables of the results whose measures have been defined anew. Today's words would misread them.
_REDEFINED = {"fusion": ["matches", "shared", "subjects"], "order": ["scores"], "scorecard": ["scores"]}


def earlier_section(store: Store, build: Callable[[Store], Section]) -> Section:
    """What `build` makes of the store, or else its tables as they are, with no claim to today's methods."""
    if store.kind in _REDEFINED:
        finding = f"The {store.kind} result is from release 0.1.0, whose measures differ from today's."
        tables = [Table(name, store.table(name), f"The stored {name}.") for name in _REDEFINED[store.kind]]
        section = Section(store.kind.capitalize(), [finding], [*tables], store.attrs.get("notes", []))
    else:
        section = build(store)
    section.methods = _METHODS
    return section
