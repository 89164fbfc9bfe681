"""Turning the columns of a table of trials into what the decoder predicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import listing

# Spearman's r of fewer trials can only be ±1.
_TRIALS_PER_FOLD = 3


@dataclass(frozen=True)
class Target:
    name: str
    values: Array
    """One for each trial: booleans for two classes, text for more, floats for an amount."""
    known: Array
    """Which trials have the feature. The values of the others mean nothing."""
    classes: tuple[str, ...]
    """Sorted, so that True is the second of two. Empty for an amount."""

    @property
    def chance(self) -> float:
        return 0.5 if self.classes else 0.0

    @property
    def measure(self) -> str:
        return "AUC" if self.classes else "Spearman's r"


def to_target(column: pd.Series) -> Target:
    """Two values give a boolean, numbers a float, and text classes, even if it is made of digits."""
    name = str(column.name)
    known = (column.notna() & (column.astype(str) != "")).to_numpy()
    numbers = pd.to_numeric(column.where(known), errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isnan(numbers[known]).any() or pd.api.types.infer_dtype(column) in ("boolean", "string"):
        labels = np.array([str(value) for value in column])
        classes = tuple(np.unique(labels[known]).tolist())
        return Target(name, labels == classes[1] if len(classes) == 2 else labels, known, classes)
    known = np.isfinite(numbers)
    levels = np.unique(numbers[known])
    if len(levels) == 2:
        return Target(name, numbers == levels[1], known, tuple(f"{level:g}" for level in levels))
    return Target(name, numbers, known, ())


def make_targets(table: pd.DataFrame, n_folds: int) -> tuple[list[Target], dict[str, str]]:
    """A target for each column that can be decoded, and for each other column the reason why not."""
    targets = [to_target(table[name]) for name in table]
    skipped = {target.name: reason for target in targets if (reason := _obstacle(target, n_folds))}
    return [target for target in targets if target.name not in skipped], skipped


def _obstacle(target: Target, n_folds: int) -> str | None:
    levels, counts = np.unique(target.values[target.known], return_counts=True)
    if len(levels) < 2:
        return "it is the same on every trial that has it" if len(levels) else "no trial has it"
    if target.classes:
        rare = [f"'{name}' ({n})" for name, n in zip(target.classes, counts, strict=True) if n < n_folds]
        return f"each class needs {n_folds} trials, one a fold, unlike {listing(rare, 3)}" if rare else None
    if counts.sum() < _TRIALS_PER_FOLD * n_folds:
        return f"{counts.sum()} trials have it, and {n_folds} folds need {_TRIALS_PER_FOLD * n_folds}"
    if counts.sum() - counts.max() < n_folds:
        return f"fewer than {n_folds} trials, one a fold, differ from its usual value"
    return None


def target_correlations(targets: Sequence[Target]) -> pd.DataFrame:
    """Pearson's r between the targets that are amounts or have two classes, on the trials that have both."""
    return pd.DataFrame(
        {t.name: np.where(t.known, t.values, np.nan) for t in targets if len(t.classes) <= 2}
    ).corr()
