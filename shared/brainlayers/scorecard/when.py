"""A study's time order: from fusion, or from the order in which features can be decoded."""

from collections.abc import Sequence

import numpy as np

from brainlayers.core.store import Store
from brainlayers.scorecard.estimates import Estimate, Found, estimate_order
from brainlayers.scorecard.families import Family
from brainlayers.scorecard.layers import layer_places
from brainlayers.scorecard.measures import order_agreement


class LayerLatencies:
    """Whether later layers match the M/EEG's RDMs later. Layers that never match have no latency."""

    source = "layers"

    def __init__(self, fusion: Store, rsa: Store) -> None:
        self._n_objects = fusion.attrs["n_objects"]
        peaks = fusion.read("layer_peaks").transpose("entry", "subject", "sample")
        matched = peaks.isel(entry=peaks["matched"].values)
        self._peaks, self._owners = matched["peak_ms"].values, matched["model"].values
        self._steps = layer_places(rsa, matched)["step"].to_numpy()
        self.models: list[str] = [model for model in dict.fromkeys(self._owners) if self._n_steps(model) > 1]

    def estimates(self, families: Sequence[Family]) -> Found:
        for family in families:
            if models := [model for model in family.members if model in self.models]:
                seeds = (self._owners == model for model in models)
                agreements = np.array([order_agreement(self._peaks[own], self._steps[own]) for own in seeds])
                n_steps = min(map(self._n_steps, models))
                yield family.name, "time_order", estimate_order(agreements, n_steps, self._n_objects)

    def _n_steps(self, model: str) -> int:
        return len(set(self._steps[self._owners == model]))


class FeatureLatencies:
    """Whether features that arrive in deeper layers are decoded later, as `score_order` found."""

    source = "features"

    def __init__(self, order: Store) -> None:
        self._scores = order.table("scores").dropna(subset="score").set_index("model")
        self.models: list[str] = list(self._scores.index)

    def estimates(self, families: Sequence[Family]) -> Found:
        for family in families:
            seeds = self._scores[self._scores.index.isin(family.members)]
            if len(seeds):
                # One end may have been cut off at ±1.
                margins = np.maximum(seeds["high"] - seeds["score"], seeds["score"] - seeds["low"])
                mean = Estimate(seeds["score"].mean(), margins.mean(), frozenset(["objects", "subjects"]))
                yield family.name, "time_order", mean.with_seeds(seeds["score"].to_numpy())
