"""The store of one subject's decoding scores."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.analyses.decoding.signals import Signal
from brainlayers.core.arrays import Array
from brainlayers.core.store import Store

KIND = "subject_decoding"


@dataclass(frozen=True)
class Decoded:
    """How one feature was decoded."""

    measure: str
    chance: float
    n_trials: int
    n_folds: int
    held_out: str
    """The `unit` of its `TrialSplit`."""
    blocked: bool
    """Whether successive trials have like labels, so that slow drift resembles them."""
    n_images: int = 0
    """How many images or objects were shown, if the feature is one of theirs."""
    new_images: bool = False
    """Whether there were enough of them to test the decoder on ones that it had not seen."""
    constant_within: str = ""
    """`run` or `block`, if each has one value of the feature."""
    few_runs: bool = False
    """Whether those are too few to permute."""

    @property
    def folds_share_drift(self) -> bool:
        """Whether the labels come in blocks, and no runs or blocks with every class could be held out."""
        return self.blocked and self.held_out not in ("run", "block")

    @property
    def confounded(self) -> bool:
        """Whether the labels come in too few blocks for any folds to tell them from drift."""
        return self.blocked and self.held_out in ("trial", "image")


class ScoreStore(Store):
    """docs/decoding.md gives the layout."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, KIND)
        self.subject: str = self.attrs["subject"]
        self.decoded: dict[Signal, dict[str, Decoded]] = {
            lock: {name: Decoded(**entry) for name, entry in entries}
            for lock, entries in self.attrs["decoded"].items()
        }
        self.curves = {lock: self.read(lock)["scores"] for lock in self.decoded}
        """feature × fold × time; NaN in the folds that a feature does not have."""

    def labels(self, lock: Signal = "stimulus") -> pd.DataFrame:
        """The features by trial as they were decoded: without rare classes, and perhaps shuffled."""
        return self.table("response_labels" if lock == "response" else "labels").set_index("trial")

    @cached_property
    def images(self) -> pd.Series | None:
        """Each trial's `shown_images`."""
        return self.table("images").set_index("trial")["image"] if "images" in self else None

    def effects(self, lock: Signal, feature: str, times: Array) -> Array:
        """folds × times, chance subtracted."""
        decoded = self.decoded[lock][feature]
        return self.curves[lock].sel(feature=feature, time=times).values[: decoded.n_folds] - decoded.chance

    def matrix(self, feature: str, times: Array) -> Array:
        """train times × test times, stimulus-locked, chance subtracted."""
        decoded, labels = self.decoded["stimulus"][feature], self.curves["stimulus"].indexes
        scores = np.asarray(self.array("generalization/scores")[labels["feature"].get_loc(feature)])
        kept = labels["time"].get_indexer(times)
        return scores[kept[:, None], kept] - decoded.chance
