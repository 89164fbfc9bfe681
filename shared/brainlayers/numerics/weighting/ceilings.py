"""Noise ceilings: how well any model could do, given how far the data agree with themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.permutation import agreement_p
from brainlayers.numerics.rdms.scoring import Fold, bootstrap_scores, mean_of, mean_of_others, spearman, whole
from brainlayers.numerics.stats.ranks import standard_ranks, standardised

StepUp = Callable[[Array], Array]
"""From the correlation between halves to the reliability of the whole data."""


@dataclass(frozen=True)
class Ceilings:
    bounds: Array
    """2 × 3: the lower and the upper ceiling, each with its interval's ends."""
    upper_samples: Array
    """The upper ceiling on the data, and then on each bootstrap sample of objects."""


def spearman_brown(half: Array) -> Array:
    """The reliability of the whole data, from the correlation between its halves."""
    half = np.maximum(half, 0)
    return 2 * half / (1 + half)


def cross_validated_step_up(rdms: Array, halves: Array | None) -> StepUp:
    """`spearman_brown` for crossnobis RDMs, whose noise falls faster than in proportion to the runs.

    The whole RDM is the mean over all possible halves, so a half's squared correlation with it is the
    ratio of their variances. For a plain mean of two halves this gives Spearman and Brown's formula.
    """
    if halves is None:
        return spearman_brown
    first, second = (spearman(whole(half, rdms)).mean() for half in halves)
    return lambda half: np.clip(half / max(first * second, 1e-9), 0, 1)


def sampled_ceilings(
    rdms: Array,
    halves: Array | None,
    test_sets: Sequence[Array],
    counts: Array,
    step_up: StepUp = spearman_brown,
) -> Ceilings:
    """The ceilings on the pairs of `test_sets`.

    Each of subjects × pairs is compared with the mean ranks of the others (lower) or of all (upper). A lone
    subject's ceilings come from `halves`, 2 × 1 × pairs: their correlation, and the true model's expected
    correlation with the whole data. With neither, they are NaN.
    """
    if test_sets and len(rdms) > 1:
        ranks = standard_ranks(rdms)
        references = [mean_of_others(ranks), mean_of(ranks)[None]]
        bounds, samples = _estimates([_folds(reference, rdms, test_sets) for reference in references], counts)
        return Ceilings(bounds, samples[1])
    if halves is None or not test_sets:
        return Ceilings(np.full((2, 3), np.nan), np.full(1 + len(counts), np.nan))
    (lower,), (sampled,) = _estimates([_folds(halves[0], halves[1], test_sets)], counts)
    return Ceilings(np.stack([lower, np.sqrt(step_up(lower))]), np.sqrt(step_up(sampled)))


def split_half(halves: Array | None, counts: Array) -> Array:
    """The mean over subjects of the correlation between their `halves`, and its interval's ends."""
    return np.full(3, np.nan) if halves is None else _estimates([whole(halves[0], halves[1])], counts)[0][0]


def ceiling_p(
    rdms: Array, halves: Array | None, n_permutations: int, seed: int, run_overlap: Array | None = None
) -> float:
    """One-sided p that the lower ceiling is zero; NaN where there is no ceiling.

    Objects of the same runs share their baselines' noise, so what follows `run_overlap` is no agreement.
    """
    if len(rdms) == 1:
        if halves is None:
            return np.nan
        rdms = halves[:, 0]
    return agreement_p(ranks_beyond_runs(rdms, run_overlap), n_permutations, seed)


def ranks_beyond_runs(rdms: Array, run_overlap: Array | None) -> Array:
    """The standard ranks of RDMs × pairs, less the part that follows which objects shared their runs."""
    ranks = standard_ranks(rdms)
    if run_overlap is None:
        return ranks
    overlap = np.nan_to_num(standardised(run_overlap + 0 * ranks))
    slopes = np.vecdot(np.nan_to_num(ranks), overlap) / np.vecdot(overlap, overlap).clip(1)
    return ranks - overlap * slopes[:, None]


def _folds(reference: Array, rdms: Array, test_sets: Sequence[Array]) -> list[Fold]:
    return [Fold(pairs, reference[:, pairs], rdms[:, pairs]) for pairs in test_sets]


def _estimates(comparisons: list[list[Fold]], counts: Array) -> tuple[Array, Array]:
    """For each comparison, its value and interval's ends; and its value on the data and on each sample."""
    # A ceiling describes the subjects in hand, so its interval is over objects alone.
    group = bootstrap_scores(comparisons, counts).of_these_subjects()
    bounds = np.column_stack([group.mean, group.interval().clip(-1, 1)])
    return bounds, np.column_stack([group.mean, group.resampled[:, 0]])
