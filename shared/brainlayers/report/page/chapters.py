"""One chapter for each study, with a section for each of its results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module

import matplotlib

from brainlayers.core.store import Store
from brainlayers.report.page import sections
from brainlayers.report.page.parts import Section, stored_tables
from brainlayers.report.page.style import RC
from brainlayers.runtime.progress import progress

_EARLIER_METHODS = (
    "Release 0.1.0 made this result, by the methods in its manual, and CHANGELOG.md says how today's differ. "
    "`dvc repro` computes it again."
)
# By kind, the tables of the results whose measures have been defined anew. Today's words would misread them.
_REDEFINED = {"fusion": ["matches", "shared", "subjects"], "order": ["scores"], "scorecard": ["scores"]}


@dataclass
class Chapter:
    study: str
    simulated: bool = False
    credit: str = ""
    sections: dict[str, Section] = field(default_factory=dict)
    """By a name fit for files and links, such as `haxby-categories`."""

    @property
    def title(self) -> str:
        return f"{self.study} (simulated)" if self.simulated else self.study


def build_chapters(results: Mapping[str, Store], ranking: Store) -> list[Chapter]:
    """The scorecard, if any study has models; then real studies; otherwise in the order of `results`."""
    chapters: dict[str, Chapter] = {}
    with matplotlib.rc_context(RC):
        # It spans real and simulated studies, and labels each itself.
        first = Chapter("Scorecard", sections={"scorecard": build_section(ranking)})
        for name, store in progress(results.items(), "Drawing", len(results)):
            study = name.partition("/")[0]
            chapter = chapters.setdefault(study, Chapter(study))
            chapter.simulated |= store.simulated
            chapter.credit = chapter.credit or store.credit
            chapter.sections[name.replace("/", "-")] = build_section(store)
    studies = sorted(chapters.values(), key=lambda chapter: chapter.simulated)
    return [first, *studies] if ranking.attrs["studies"] else studies


def build_section(store: Store) -> Section:
    """By the module in `sections` that is named after the store's kind.

    A stage run by hand may be given a result of release 0.1.0, which makes no claim to today's methods.
    """
    earlier = store.provenance["release"] == "0.1.0"
    if earlier and store.kind in _REDEFINED:
        finding = f"The {store.kind} result is from release 0.1.0, whose measures differ from today's."
        tables = stored_tables(store, {name: f"The stored {name}." for name in _REDEFINED[store.kind]})
        section = Section(store.kind.capitalize(), [finding], [*tables], store.attrs.get("notes", []))
    else:
        section = import_module(f"{sections.__name__}.{store.kind}").build(store)
    if earlier:
        section.methods = _EARLIER_METHODS
    return section
