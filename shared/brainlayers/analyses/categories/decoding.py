"""Cross-validated decoding of one ROI or layer under a design."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlayers.analyses.categories.classifier import (
    embed,
    fold_grams,
    least_squares_predictions,
    svm_predictions,
)
from brainlayers.analyses.categories.design import CategoryDesign
from brainlayers.core.arrays import Array
from brainlayers.numerics.baselines import without_baselines
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.threads import in_threads

# The numbers of samples at which folds run side by side. With fewer, their time goes to Python, which
# threads cannot share. With more, each takes much memory, and keeps all cores busy by itself.
_THREADED_SAMPLES = range(150, 2000)


@dataclass(frozen=True)
class Outcome:
    """Counts of test samples; the first axis holds those classified correctly, then all. Subjects add up."""

    by_fold: Array
    """2 × folds × categories."""
    by_unit: Array
    """2 × units × categories."""
    by_labelling: Array
    """2 × labellings × categories, for the least-squares form of the SVM."""

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(
            self.by_fold + other.by_fold, self.by_unit + other.by_unit, self.by_labelling + other.by_labelling
        )


class Undecodable(ValueError):
    """Why one ROI or layer has no accuracy, while others may."""


def decode(
    blocks: Iterable[Array],
    samples: pd.Index,
    design: CategoryDesign,
    c: float,
    baselines: Array | None = None,
) -> Outcome:
    """Decode from `blocks` of samples × features, whose rows are any of the design's `samples`.

    The samples × patterns `baselines` are fitted on each fold's training samples, and removed.
    """
    rows = design.samples.get_indexer(samples)
    items, units = design.item[rows], design.unit[rows]
    labels, n_categories = design.labellings[0, items], len(design.categories)
    folds = np.flatnonzero(design.tested[:, rows].any(axis=1))
    tested = design.tested[folds][:, rows]
    if not len(folds) or any(len(set(labels[~test])) < n_categories for test in tested):
        raise Undecodable("it has too few responses to hold some out and still train on every category")
    require_memory(
        8 * ((len(folds) + 5) * len(rows) ** 2 + 4 * len(design.labellings) * len(rows)),
        f"Decoding {len(rows)} samples in {len(folds)} folds",
        "Use fewer folds, stimuli or permutations.",
    )
    grams = fold_grams(blocks, ~tested)
    if not grams.any():
        raise Undecodable("all of its units are constant or NaN")

    def predict(number: int) -> tuple[Array, Array]:
        test, gram = tested[number], grams[number]
        if baselines is not None and baselines.size:
            gram = without_baselines(without_baselines(gram, baselines, ~test).T, baselines, ~test)
        features = embed(gram, ~test)
        train, held_out = features[~test], features[test]
        refitted = least_squares_predictions(
            train, items[~test], held_out, design.labellings, n_categories, c
        )
        return svm_predictions(train, labels[~test], held_out, c), refitted

    numbers = range(len(folds))
    predictions = in_threads(predict, numbers) if len(rows) in _THREADED_SAMPLES else map(predict, numbers)
    counts = (len(design.tested), design.n_units, len(design.labellings))
    outcome = Outcome(*(np.zeros((2, count, n_categories)) for count in counts))
    for fold, test, (predicted, refitted) in zip(folds, tested, predictions, strict=True):
        correct = predicted == labels[test]
        _tally(outcome.by_fold, fold, labels[test], correct)
        _tally(outcome.by_unit, units[test], labels[test], correct)
        truths = design.labellings[:, items[test]]
        _tally(outcome.by_labelling, np.arange(len(truths))[:, None], truths, refitted == truths)
    return outcome


def _tally(counts: Array, rows: Array | np.intp, labels: Array, correct: Array) -> None:
    cells = (rows * counts.shape[2] + labels).ravel()
    for total, weights in zip(counts, (correct.ravel(), None), strict=True):
        total += np.bincount(cells, weights, total.size).reshape(total.shape)
