"""A study's MEG or EEG as RDMs over time, whether they were made from epochs or given."""

from dataclasses import dataclass

import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.shuffles import null_order
from brainlayers.runtime.limits import require_memory


@dataclass(frozen=True)
class Recordings:
    objects: list[str]
    """Sorted."""
    shown: pd.Series
    """The object of each stimulus that was shown, by its ID."""
    times: Array
    """Seconds, rising."""
    rdms: Array
    """subjects × times × pairs; NaN where a subject lacks a pair."""
    halves: Array | None
    """2 × times × pairs, from alternate parts of a lone subject's trials."""
    subjects: pd.DataFrame
    """`subject`, and for epochs `trials`, `cross_validation` and `parts`."""
    steps: list[str]
    """What preprocessing did to any of the subjects' epochs, in words."""
    notes: list[str]


def relabelled(object_of: Array, n_objects: int, subject: str, seed: int) -> Array:
    """One subject's objects under `shuffle_labels`."""
    # Not the order that `fit_rsa` gives this subject, or their two modalities would still agree.
    return null_order(n_objects, seed, f"{subject} over time")[object_of]


def require_room(n_subjects: int, n_times: int, n_objects: int) -> None:
    require_memory(
        40 * n_subjects * n_times * n_objects**2,
        f"Matching {n_subjects} subjects, {n_times} times and {n_objects} objects",
        "Use fewer times, as with preprocess_meg.rate, or group the images into objects in stimuli.tsv.",
    )
