"""Features of the images. A decoder that knows each image can read any labelling of them, however arbitrary.

So the image, or the object where images are grouped, is the unit to hold out and to permute.
"""

from collections import Counter
from math import lgamma, log

import numpy as np
import pandas as pd

from brainlayers.numerics.decoder.folds import TrialSplit, image_proof_split, label_codes
from brainlayers.numerics.decoder.targets import Target, to_target

# With fewer ways to label the images, even a perfect score is barely significant. 5 and 5 images give 126.
_MIN_LABELLINGS = 100
_MIN_FOR_AMOUNTS = 6


def shown_images(trials: pd.DataFrame, subject: str) -> pd.Series | None:
    """Each trial's object or image, or None if no trial names one. A trial that names none stands alone."""
    names = trials.reindex(columns=["object", "stimulus_id"]).astype("str")
    shown = names["object"].fillna(names["stimulus_id"])
    if shown.isna().all():
        return None
    return shown.fillna(f"{subject}, trial " + trials.index.to_series().astype("str"))


def image_labels(column: pd.Series, images: pd.Series | None) -> pd.Series | None:
    """Each image's value of a feature, or None unless the image explains most of the feature's variance.

    That covers a choice that follows the image but for a few errors. Both series are indexed by trial.
    """
    target = to_target(column)
    if images is None or len(np.unique(target.values[target.known])) < 2:
        return None
    shown = images.loc[column.index[target.known]].to_numpy()
    codes = pd.DataFrame(label_codes(target))
    within = np.square(codes - codes.groupby(shown).transform("mean")).to_numpy().sum()
    if within / max(len(shown) - len(set(shown)), 1) > 0.5 * np.square(codes.to_numpy()).sum() / len(shown):
        return None
    if not target.classes:
        return pd.Series(target.values[target.known], name=column.name).groupby(shown).median()
    counts = pd.DataFrame({"image": shown, "label": column[target.known].to_numpy()}).value_counts()
    usual = counts.reset_index().drop_duplicates("image").set_index("image")["label"]
    return usual.sort_index().rename(column.name)


def enough_images(labels: pd.Series) -> bool:
    """Whether images with these `image_labels` can be held out, and relabelled in enough ways for a test."""
    counts = labels.value_counts().tolist()
    ways = lgamma(len(labels) + 1) - sum(lgamma(count + 1) for count in counts)
    if not to_target(labels).classes:
        # Reversing an amount, or swapping classes of one size, gives the same score.
        return len(labels) >= _MIN_FOR_AMOUNTS and ways >= log(2 * _MIN_LABELLINGS)
    swaps = sum(lgamma(n_classes + 1) for n_classes in Counter(counts).values())
    return min(counts) > 1 and ways - swaps >= log(_MIN_LABELLINGS)


def hold_out_images(
    target: Target, split: TrialSplit, shown: pd.Series, labels: pd.Series, n_folds: int, seed: int
) -> TrialSplit | None:
    """`split` with whole images held out, if there are enough. `shown` names the image of each trial."""
    if not enough_images(labels):
        return None
    images = labels.index.get_indexer(pd.Index(shown[target.known]))
    return image_proof_split(target, split, images, to_target(labels).values, n_folds, seed)


def constant_within(column: pd.Series, trials: pd.DataFrame) -> tuple[str, pd.Series] | None:
    """`run` or `block`, and the label of each, if the feature changes mostly between them.

    Whatever is peculiar to a run then gives its label away, just as an image's identity does.
    """
    for unit in ("run", "block"):
        if (labels := image_labels(column, trials[unit])) is not None and 2 * len(labels) <= column.count():
            return unit, labels
    return None
