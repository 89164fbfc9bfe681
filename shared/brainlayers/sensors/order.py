"""How well a network's order of features across layers matches a brain's order in time."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from brainlayers.core.arrays import Array
from brainlayers.sensors.inference import first_true, fold_deviations
from brainlayers.stats.significance import ALPHA, MIN_SUBJECTS

MIN_FEATURES = 2
# The best of the 4! orders has p = 0.042.
MIN_FEATURES_FOR_P = 4
_DRAWS = 5000


@dataclass(frozen=True)
class OrderScore:
    score: float
    """Kendall's tau-a, averaged over subjects: 1 is the same order, −1 the reverse, 0 no order at all."""
    low: float
    high: float
    """The 95% interval, over subjects and stimuli."""
    p: float
    """One-sided, against giving the same first layers to the features at random."""


def score_order(peaks: Array, first_layers: Array, margins: Array) -> OrderScore:
    """Compare subjects × features `peaks` with each feature's first layer, where never counts as last.

    `margins` is features × folds × layers, from `correct_together`. What cannot be computed is NaN.
    """
    n_subjects, n_features = peaks.shape
    if n_features < MIN_FEATURES or not n_subjects:
        return OrderScore(np.nan, np.nan, np.nan, np.nan)
    rng = np.random.default_rng(0)
    brain = _pair_signs(peaks)

    def agreement(layers: Array) -> Array:
        return _pair_signs(layers) @ brain.mean(axis=0) / brain.shape[1]

    score = float(agreement(first_layers))
    p = margin = np.nan
    if n_features >= MIN_FEATURES_FOR_P:
        null = agreement(rng.permuted(np.tile(first_layers, (_DRAWS, 1)), axis=1))
        p = (1 + np.sum(null >= score - 1e-9)) / (1 + _DRAWS)
    if n_subjects >= MIN_SUBJECTS:
        by_subject = brain @ _pair_signs(first_layers) / brain.shape[1]
        # Scores come in steps. Subjects who all agree do not rule out another who swaps one pair.
        swap = 2 / brain.shape[1] * (np.ptp(first_layers) > 0)
        over_subjects = (by_subject.var(ddof=1) + swap**2 / n_subjects) / n_subjects
        over_stimuli = np.mean((agreement(_redrawn_first_layers(margins, rng)) - score) ** 2)
        margin = stdtrit(n_subjects - 1, 1 - ALPHA / 2) * np.sqrt(over_subjects + over_stimuli)
    return OrderScore(score, np.maximum(score - margin, -1), np.minimum(score + margin, 1), p)


def _pair_signs(values: Array) -> Array:
    """… × pairs: for each two features along the last axis, which comes first, or 0 for a tie."""
    first, second = np.triu_indices(values.shape[-1], 1)
    return np.sign(values[..., first] - values[..., second])


def _redrawn_first_layers(margins: Array, rng: np.random.Generator) -> Array:
    """draws × features: the first layers that other stimuli might have given."""
    by_fold = margins.swapaxes(0, 1)
    errors = np.tensordot(rng.standard_normal((_DRAWS, len(by_fold))), fold_deviations(by_fold), 1)
    return first_true(by_fold.mean(axis=0) + errors > 0)
