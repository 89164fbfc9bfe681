"""The store of one subject's decoding scores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.store import Store
from brainlayers.meg.epoch_store import Lock

KIND = "subject_decoding"


@dataclass(frozen=True)
class Decoded:
    """How one feature was decoded."""

    measure: str
    chance: float
    n_trials: int
    n_folds: int
    held_out: str
    """`run`, `block`, `stretch` or `trial`."""
    blocked: bool
    """Whether successive trials have like labels, so that slow drift resembles them."""

    @property
    def folds_share_drift(self) -> bool:
        """Whether the labels come in blocks, and no runs or blocks with every class could be held out."""
        return self.blocked and self.held_out in ("stretch", "trial")

    @property
    def confounded(self) -> bool:
        """Whether the labels come in too few blocks for any folds to tell them from drift."""
        return self.blocked and self.held_out == "trial"


class ScoreStore(Store):
    """docs/decoding.md gives the layout."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, KIND)
        self.subject: str = self.attrs["subject"]
        self.decoded: dict[Lock, dict[str, Decoded]] = {
            lock: {name: Decoded(**entry) for name, entry in entries}
            for lock, entries in self.attrs["decoded"].items()
        }
        self.curves = {lock: self.read(lock)["scores"] for lock in self.decoded}
        """feature × fold × time; NaN in the folds that a feature does not have."""

    def labels(self) -> pd.DataFrame:
        """The features by trial as they were decoded, and so shuffled under `shuffle_labels`."""
        return self.table("labels").set_index("trial")

    def effects(self, lock: Lock, feature: str, times: Array) -> Array:
        """folds × times, chance subtracted."""
        decoded = self.decoded[lock][feature]
        return self.curves[lock].sel(feature=feature, time=times).values[: decoded.n_folds] - decoded.chance

    def matrix(self, feature: str, times: Array) -> Array:
        """train times × test times, stimulus-locked, chance subtracted."""
        decoded, labels = self.decoded["stimulus"][feature], self.curves["stimulus"].indexes
        scores = np.asarray(self.array("generalization/scores")[labels["feature"].get_loc(feature)])
        kept = labels["time"].get_indexer(times)
        return scores[kept[:, None], kept] - decoded.chance
