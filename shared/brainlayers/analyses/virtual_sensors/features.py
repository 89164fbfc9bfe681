"""The features of a study's stimuli, with their folds and the ways to shuffle them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.numerics.decoder.folds import stratified_splits
from brainlayers.numerics.decoder.targets import Target, make_targets
from brainlayers.numerics.stats.shuffles import orders_within

RANDOM_LABEL = "random_label"


@dataclass(frozen=True)
class StimulusFeature:
    target: Target
    fold_of: Array
    """The fold that tests each stimulus, or −1 where the feature is missing."""
    objects: Array | None
    """Numbers the object of each known stimulus, if objects repeat and each has one value of the feature."""

    def among_stimuli(self, n: int, rng: np.random.Generator) -> Array:
        """n × known stimuli: whose label each one takes, when labels are shuffled within folds."""
        return orders_within(self.fold_of[self.target.known], n, rng)

    def among_objects(self, n: int, rng: np.random.Generator) -> Array:
        """As `among_stimuli`, but all images of an object keep one label, so its identity gives that away."""
        if self.objects is None:
            return self.among_stimuli(n, rng)
        first_images = np.unique(self.objects, return_index=True)[1]
        return rng.permuted(np.tile(first_images, (n, 1)), axis=1)[:, self.objects]


def make_features(table: pd.DataFrame, n_folds: int, seed: int) -> tuple[list[StimulusFeature], list[str]]:
    """The decodable columns beside `object`, then a label drawn per stimulus; and notes on the others."""
    objects, table = table["object"], table.drop(columns="object")
    rng = np.random.default_rng(seed)
    if RANDOM_LABEL not in table:
        table = table.assign(**{RANDOM_LABEL: rng.permutation(len(table)) % 2})
    targets, skipped = make_targets(table, n_folds)
    notes = [f"{name} was not decoded: {reason}." for name, reason in skipped.items()]
    if all(target.name == RANDOM_LABEL for target in targets):
        raise InputError(
            "stimuli.tsv has no feature to decode. Add a column of numbers or classes, one per image.", *notes
        )
    splits = stratified_splits(targets, n_folds, seed)
    return [StimulusFeature(t, splits[t.name].fold_of, _labelled_objects(t, objects)) for t in targets], notes


def duplicates(features: Sequence[StimulusFeature]) -> dict[str, str]:
    """Each feature that is an earlier one under other names, with that one's name."""
    first: dict[bytes, str] = {}
    originals = {}
    for target in (feature.target for feature in features):
        pattern = pd.factorize(target.values[target.known], sort=not target.classes)[0]
        originals[target.name] = first.setdefault(target.known.tobytes() + pattern.tobytes(), target.name)
    return {name: original for name, original in originals.items() if original != name}


def _labelled_objects(target: Target, objects: pd.Series) -> Array | None:
    numbers, names = pd.factorize(objects[target.known])
    one_label_each = pd.Series(target.values[target.known]).groupby(numbers).nunique().max() == 1
    return numbers if one_label_each and len(names) < len(numbers) else None
