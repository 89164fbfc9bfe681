"""One chapter for each study, with a section for each of its results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module

import matplotlib

from brainlayers.core.store import Store
from brainlayers.report.page import sections
from brainlayers.report.page.first_release import earlier_section
from brainlayers.report.page.parts import Section
from brainlayers.report.page.style import RC
from brainlayers.runtime.progress import progress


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
    """By the module in `sections` that is named after the store's kind."""
    build = import_module(f"{sections.__name__}.{store.kind}").build
    return earlier_section(store, build) if store.provenance["release"] == "0.1.0" else build(store)
