"""How well a network's order of features across layers matches a brain's order in time."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from brainlayers.analyses.virtual_sensors.inference import first_true, fold_deviations
from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.significance import ALPHA, MIN_SUBJECTS, MaxTest

MIN_FEATURES = 2
# The best of the 4! orders has p = 0.042.
MIN_FEATURES_FOR_P = 4
_DRAWS = 5000


@dataclass(frozen=True)
class OrderScore:
    score: float
    """Kendall's tau-a, averaged over subjects: 1 is the same order, −1 the reverse, 0 no order at all.

    A feature that never arrives has no place in the order: its pairs count 0, as ties do.
    """
    low: float
    high: float
    """The 95% interval, over subjects and stimuli."""
    p: float
    """One-sided. The order must beat dealing the same first layers at random to the features that arrive,
    and must hold for other stimuli and subjects: this is the larger of those two p-values."""
    p_two_sided: float
    """Against a score of 0, for these features. It is under 0.05 where the interval leaves 0 out."""


def score_order(peaks: Array, first_layers: Array, margins: Array) -> OrderScore:
    """Compare subjects × features `peaks` with each feature's first layer, or the number of layers for never.

    `margins` is features × folds × layers, from `correct_together`. What cannot be computed is NaN.
    """
    n_subjects, n_features = peaks.shape
    if n_features < MIN_FEATURES or not n_subjects:
        return OrderScore(*[np.nan] * 5)
    rng = np.random.default_rng(0)
    brain = _pair_signs(peaks)

    never = margins.shape[-1]
    arrived = first_layers < never

    def signs(layers: Array) -> Array:
        return np.nan_to_num(_pair_signs(np.where(layers < never, layers, np.nan)))

    def agreement(layers: Array) -> Array:
        return signs(layers) @ brain.mean(axis=0) / brain.shape[1]

    score = float(agreement(first_layers))
    # Features near the threshold arrive late by luck, which dealing the layers again cannot show.
    variance = np.maximum(np.mean((agreement(_redrawn_first_layers(margins, rng)) - score) ** 2), 1e-18)
    p_holds = ndtr(-score / np.sqrt(variance))
    p = p_two_sided = margin = np.nan
    if n_subjects >= MIN_SUBJECTS:
        by_subject = brain @ signs(first_layers) / brain.shape[1]
        # Scores come in steps. Subjects who all agree do not rule out another who swaps one pair.
        swap = 2 / brain.shape[1] * signs(first_layers).any()
        error = np.sqrt(variance + (by_subject.var(ddof=1) + swap**2 / n_subjects) / n_subjects)
        margin = stdtrit(n_subjects - 1, 1 - ALPHA / 2) * error
        p_holds = stdtr(n_subjects - 1, -score / error)
        p_two_sided = 2 * min(p_holds, 1 - p_holds)
    if arrived.sum() >= MIN_FEATURES_FOR_P:
        dealt = np.tile(first_layers, (_DRAWS, 1))
        dealt[:, arrived] = rng.permuted(dealt[:, arrived], axis=1)
        p = max(float(MaxTest(np.array(score), np.append(agreement(dealt), score), 1e-9).p), p_holds)
    return OrderScore(score, np.maximum(score - margin, -1), np.minimum(score + margin, 1), p, p_two_sided)


def _pair_signs(values: Array) -> Array:
    """… × pairs: for each two features along the last axis, which comes first, or 0 for a tie."""
    first, second = np.triu_indices(values.shape[-1], 1)
    return np.sign(values[..., first] - values[..., second])


def _redrawn_first_layers(margins: Array, rng: np.random.Generator) -> Array:
    """draws × features: the first layers that other stimuli might have given."""
    by_fold = margins.swapaxes(0, 1)
    errors = np.tensordot(rng.standard_normal((_DRAWS, len(by_fold))), fold_deviations(by_fold), 1)
    return first_true(by_fold.mean(axis=0) + errors > 0)
