"""The subjects of a study, lined up by feature and time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from brainlayers.analyses.decoding.score_store import Decoded, ScoreStore
from brainlayers.analyses.decoding.signals import Signal
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.meg.labels.columns import NOTHING_TO_DECODE, unknown_features
from brainlayers.meg.labels.images import image_labels
from brainlayers.numerics.stats.latency import shared_times
from brainlayers.numerics.stats.significance import MIN_SUBJECTS


@dataclass(frozen=True)
class CohortFeature:
    name: str
    lock: Signal
    times: Array
    """The samples that all subjects have, in seconds."""
    subjects: dict[int, ScoreStore]
    """Those who have the feature, by their place in the study."""

    @property
    def decoded(self) -> list[Decoded]:
        return [store.decoded[self.lock][self.name] for store in self.subjects.values()]

    @property
    def chance(self) -> float:
        return self.decoded[0].chance

    @cached_property
    def by_image(self) -> dict[int, pd.Series]:
        """Each subject's `image_labels`. Empty unless this is a feature of images that were shown again.

        It does not matter to whom: an image that every subject sees once is shown again too.
        """
        found = {
            place: labels
            for (place, store), decoded in zip(self.subjects.items(), self.decoded, strict=True)
            if decoded.n_images
            and (labels := image_labels(store.labels(self.lock)[self.name], store.images)) is not None
        }
        n_trials = sum(each.n_trials for each in self.decoded if each.n_images)
        usual = 2 * len(found) > len(self.subjects)
        return found if usual and pd.concat(found).index.get_level_values(1).nunique() < n_trials else {}

    @property
    def n_images(self) -> int:
        return len({image for labels in self.by_image.values() for image in labels.index})

    @property
    def new_images(self) -> bool:
        """Whether it is a feature of the images, and most subjects had enough of them to hold some out."""
        return bool(self.by_image) and 2 * sum(each.new_images for each in self.decoded) > len(self.subjects)

    def effects(self) -> list[Array]:
        """Each subject's folds × times, chance subtracted."""
        return [store.effects(self.lock, self.name, self.times) for store in self.subjects.values()]

    def mean_effects(self) -> Array:
        """subjects × times, chance subtracted."""
        return np.stack([folds.mean(axis=0) for folds in self.effects()])

    def matrices(self) -> Array:
        """subjects × train times × test times, chance subtracted."""
        return np.stack([store.matrix(self.name, self.times) for store in self.subjects.values()])

    def obstacle(self, n_subjects: int) -> str | None:
        """Why the feature cannot be tested in a study of `n_subjects`, if it cannot."""
        stores = zip(self.subjects.values(), self.decoded, strict=True)
        if confounded := [store.subject for store, decoded in stores if decoded.confounded]:
            return (
                f"in {listing(confounded)} a class comes as one stretch of trials, so slow drift would "
                "decode as well as the feature. If the trials are not in the order of recording, set "
                "decode_meg.folds to stratified"
            )
        if n_subjects < MIN_SUBJECTS and (few := [each for each in self.decoded if each.few_runs]):
            unit = few[0].constant_within
            return (
                f"each {unit} has one value of it, and there are too few {unit}s to tell it from whatever "
                f"else differs between them. That takes 5 {unit}s of each of two classes, or {MIN_SUBJECTS} "
                "subjects"
            )
        if len(self.subjects) < MIN_SUBJECTS <= n_subjects:
            return f"the test needs {MIN_SUBJECTS} subjects, and it was decoded in {len(self.subjects)}"
        return None


def line_up(stores: Sequence[ScoreStore], lock: Signal) -> list[CohortFeature]:
    """Each feature that a subject has, with the subjects who share its usual measure."""
    having = {place: store for place, store in enumerate(stores) if lock in store.decoded}
    if not having:
        return []
    grids = {store.subject: store.curves[lock]["time"].values for store in having.values()}
    times, features = shared_times(grids, stores[0].study), []
    for name in dict.fromkeys(name for store in having.values() for name in store.decoded[lock]):
        measures = {n: s.decoded[lock][name].measure for n, s in having.items() if name in s.decoded[lock]}
        usual = Counter(measures.values()).most_common(1)[0][0]
        features.append(
            CohortFeature(name, lock, times, {n: having[n] for n in measures if measures[n] == usual})
        )
    return features


def exclusions(stores: Sequence[ScoreStore], features: Sequence[CohortFeature]) -> list[str]:
    """Sentences on the stimulus-locked features that were skipped or left untested."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for store in stores:
        reasons = dict(store.attrs["skipped"]["stimulus"])
        for feature in features:
            if store not in feature.subjects.values():
                decoded = feature.name in store.decoded.get("stimulus", {})
                usual = (
                    "it has classes in some subjects and amounts in others" if decoded else "no trial has it"
                )
                reasons.setdefault(feature.name, usual)
        for entry in reasons.items():
            subjects.setdefault(entry, []).append(store.subject)
    left_out = [f"'{name}' was left out for {listing(who)}: {why}." for (name, why), who in subjects.items()]
    rare: dict[tuple[str, str], list[str]] = {}
    for store in stores:
        for entry in store.attrs.get("rare", {}).items():
            rare.setdefault(entry, []).append(store.subject)
    left_out += [
        f"'{name}' was decoded without the trials of its rare classes in {listing(who)}: {classes}."
        for (name, classes), who in rare.items()
    ]
    obstacles = {feature.name: feature.obstacle(len(stores)) for feature in features}
    return left_out + [f"'{name}' has no p-value: {why}." for name, why in obstacles.items() if why]


def require_features(stores: Sequence[ScoreStore]) -> None:
    """Refuse a feature that no subject has, and a study with nothing to decode."""
    columns = list(dict.fromkeys(column for store in stores for column in store.attrs["columns"]))
    refuse(unknown_features(stores[0].attrs["wanted"], columns, stores[0].study))
    if not any(store.decoded for store in stores):
        raise InputError(NOTHING_TO_DECODE.format(stores[0].study), *exclusions(stores, []))
