"""The subjects of a study, lined up by feature and time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse, spelling_hint
from brainlayers.decoding.score_store import Decoded, ScoreStore
from brainlayers.meg.epoch_store import Lock
from brainlayers.stats.latency import shared_times
from brainlayers.stats.significance import MIN_SUBJECTS


@dataclass(frozen=True)
class Feature:
    name: str
    lock: Lock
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
        if len(self.subjects) < MIN_SUBJECTS <= n_subjects:
            return f"the test needs {MIN_SUBJECTS} subjects, and it was decoded in {len(self.subjects)}"
        return None


def line_up(stores: Sequence[ScoreStore], lock: Lock) -> list[Feature]:
    """Each feature that a subject has, with the subjects who share its usual measure."""
    having = {place: store for place, store in enumerate(stores) if lock in store.decoded}
    if not having:
        return []
    grids = {store.subject: store.curves[lock]["time"].values for store in having.values()}
    times, features = shared_times(grids, stores[0].study), []
    for name in dict.fromkeys(name for store in having.values() for name in store.decoded[lock]):
        measures = {n: s.decoded[lock][name].measure for n, s in having.items() if name in s.decoded[lock]}
        usual = Counter(measures.values()).most_common(1)[0][0]
        features.append(Feature(name, lock, times, {n: having[n] for n in measures if measures[n] == usual}))
    return features


def exclusions(stores: Sequence[ScoreStore], features: Sequence[Feature]) -> list[str]:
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
    obstacles = {feature.name: feature.obstacle(len(stores)) for feature in features}
    return left_out + [f"'{name}' has no p-value: {why}." for name, why in obstacles.items() if why]


def require_features(stores: Sequence[ScoreStore]) -> None:
    """Refuse a feature that no subject has, and a study with nothing to decode."""
    place = f"studies.{stores[0].study}.decode.features"
    columns = list(dict.fromkeys(column for store in stores for column in store.attrs["columns"]))
    refuse(
        f"{place}: no subject has a feature '{name}'. They have {listing(columns)}."
        + spelling_hint(name, columns)
        for name in stores[0].attrs["wanted"]
        if name not in columns
    )
    if not any(store.decoded for store in stores):
        raise InputError(
            f"Nothing in {stores[0].study} can be decoded. Add a column that varies over trials to the "
            "events or to the epochs' metadata.",
            *exclusions(stores, []),
        )
