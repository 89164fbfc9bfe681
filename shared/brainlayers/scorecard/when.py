"""A study's time order: from fusion, or from the order in which features can be decoded."""

from collections.abc import Iterator, Sequence

import numpy as np

from brainlayers.core.store import Store
from brainlayers.scorecard.estimates import Estimate, estimate_order
from brainlayers.scorecard.families import Family
from brainlayers.scorecard.measures import order_agreement


class LayerLatencies:
    """Whether deeper layers match the M/EEG's RDMs later. Layers that never match have no latency."""

    source = "layers"

    def __init__(self, fusion: Store) -> None:
        self._n_objects = fusion.attrs["n_objects"]
        peaks = fusion.read("layer_peaks").transpose("entry", "subject", "sample")
        matched = peaks.isel(entry=peaks["matched"].values)
        owners = matched["model"].values
        self._peaks = {model: matched["peak_ms"].values[owners == model] for model in owners}
        self.models: list[str] = [model for model, own in self._peaks.items() if len(own) > 1]

    def estimates(self, families: Sequence[Family]) -> Iterator[tuple[str, str, Estimate]]:
        for family in families:
            if seeds := [self._peaks[model] for model in family.members if model in self.models]:
                agreements = np.array([order_agreement(own, np.arange(len(own))) for own in seeds])
                yield (
                    family.name,
                    "time_order",
                    estimate_order(agreements, min(map(len, seeds)), self._n_objects),
                )


class FeatureLatencies:
    """Whether features that arrive in deeper layers are decoded later, as `score_order` found."""

    source = "features"

    def __init__(self, order: Store) -> None:
        self._scores = order.table("scores").dropna(subset="score").set_index("model")
        self.models: list[str] = list(self._scores.index)

    def estimates(self, families: Sequence[Family]) -> Iterator[tuple[str, str, Estimate]]:
        for family in families:
            seeds = self._scores[self._scores.index.isin(family.members)]
            if len(seeds):
                # One end may have been cut off at ±1.
                margins = np.maximum(seeds["high"] - seeds["score"], seeds["score"] - seeds["low"])
                mean = Estimate(seeds["score"].mean(), margins.mean(), frozenset(["objects", "subjects"]))
                yield family.name, "time_order", mean.with_seeds(seeds["score"].to_numpy())
