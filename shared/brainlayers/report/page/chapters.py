"""One chapter for each study, with a section for each of its results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import matplotlib

from brainlayers.core.store import Store
from brainlayers.report.page.parts import Section
from brainlayers.report.page.sections import (
    behaviour,
    categories,
    checkpoints,
    decoding,
    encoding,
    fmri,
    fusion,
    order,
    rsa,
    scorecard,
    searchlight,
    sensor_encoding,
    sensors,
    sources,
    toy_models,
)
from brainlayers.report.page.style import RC
from brainlayers.runtime.progress import progress

BUILDERS: dict[str, Callable[[Store], Section]] = {
    "behaviour": behaviour.build,
    "categories": categories.build,
    "checkpoints": checkpoints.build,
    "decoding": decoding.build,
    "encoding": encoding.build,
    "fmri": fmri.build,
    "fusion": fusion.build,
    "order": order.build,
    "rsa": rsa.build,
    "searchlight": searchlight.build,
    "sensor_encoding": sensor_encoding.build,
    "sensors": sensors.build,
    "sources": sources.build,
    "toy_models": toy_models.build,
}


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
        first = Chapter("Scorecard", sections={"scorecard": scorecard.build(ranking)})
        for name, store in progress(results.items(), "Drawing", len(results)):
            study = name.partition("/")[0]
            chapter = chapters.setdefault(study, Chapter(study))
            chapter.simulated |= store.simulated
            chapter.credit = chapter.credit or store.credit
            chapter.sections[name.replace("/", "-")] = BUILDERS[store.kind](store)
    studies = sorted(chapters.values(), key=lambda chapter: chapter.simulated)
    return [first, *studies] if ranking.attrs["studies"] else studies
