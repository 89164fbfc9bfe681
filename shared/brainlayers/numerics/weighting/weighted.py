"""Weighted RSA: a layer's channels reweighted by ridge, and scored on held-out objects and subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from joblib import cpu_count

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.numerics.rdms.distances import (
    checked_rdms,
    count_objects,
    layer_rdms,
    measured,
    pairs_among,
    square,
    typical_count,
    varies,
)
from brainlayers.numerics.rdms.permutation import draw_orders, permutation_p
from brainlayers.numerics.rdms.scoring import Fold, bootstrap_fitted_scores, mean_of, mean_of_others
from brainlayers.numerics.stats.bootstrap import object_counts
from brainlayers.numerics.stats.ranks import standard_ranks
from brainlayers.numerics.weighting.ridge import (
    MIN_OBJECTS_RIDGE,
    ChannelRidge,
    ObjectSplit,
    draw_splits,
    held_out_pairs,
)
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.threads import in_threads

# A batch of permuted targets should stay in the cache, yet be wide enough for fast matrix products.
_CACHED_VALUES = 2**21
_FEWEST_TARGETS = 64


@dataclass(frozen=True)
class WeightedFit:
    score: float
    """Spearman's r on held-out objects, as a mean over folds and held-out subjects."""
    p: float
    """One-sided, against a model that is unrelated to these subjects' RDMs."""
    p_within_category: float
    """Against a model that shares only their categories; NaN without categories."""
    interval: tuple[float, float]
    """95%, over subjects and objects; NaN with too few objects."""


def weighted_rsa(
    features: Array,
    rdms: Array,
    *,
    categories: Sequence[object] | None = None,
    n_permutations: int = 1000,
    n_bootstrap: int = 1000,
    seed: int = 0,
) -> WeightedFit:
    """Reweight a layer's channels to predict the brain's RDMs, and score that on held-out objects.

    Args:
        features: n stimuli × channels × …. Each stimulus is one object.
        rdms: subjects × n × n, or one n × n. Missing cells are NaN.
        categories: n labels, for a test within categories; by default there is none.
        n_permutations: relabellings of the objects for the p-values; 1000 by default.
        n_bootstrap: samples of objects for the interval; 1000 by default.
        seed: for the folds, relabellings and samples; 0 by default.

    Returns:
        Spearman's r as `.score`, with `.interval`, `.p` and `.p_within_category`.
    """
    features, brain = np.asarray(features, dtype=float), checked_rdms(rdms, "rdms")
    n = count_objects(brain.shape[1])
    if features.ndim < 2 or len(features) != n:
        raise InputError(f"features has shape {features.shape}, but should be {n} stimuli × channels × ….")
    if categories is not None and len(categories) != n:
        raise InputError(
            f"There are {len(categories)} categories, but should be one for each of {n} stimuli."
        )
    has_object = measured(brain)
    if (n := typical_count(has_object)) < MIN_OBJECTS_RIDGE:
        raise InputError(f"Holding out objects needs at least {MIN_OBJECTS_RIDGE} of them, and rdms has {n}.")
    # Stimuli that no RDM covers take no part.
    kept = has_object.sum(axis=0) > 0
    features, brain, n = features[kept], brain[:, pairs_among(kept)], int(kept.sum())
    require_ridge_memory(n, features.shape[1], "features")
    layer = layer_rdms([features.reshape(n, features.shape[1], -1)], np.arange(n))
    if not varies(layer.channels.T).any():
        raise InputError("features are the same for every stimulus, or not finite, so nothing can be fitted.")
    splits = draw_splits(n, n_folds=5, n_repeats=5, seed=seed)
    ridge = ChannelRidge(layer.channels, splits, layer.plain)
    scores = bootstrap_fitted_scores(ridge_folds(ridge, splits, [brain]), object_counts(n, n_bootstrap, seed))
    labels = None if categories is None else np.array([str(category) for category in categories])[kept]
    p = {
        name: float(permutation_p(permuted_fits(ridge, [brain], orders))[0])
        for name, orders in null_orders(n, labels, n_permutations, seed).items()
    }
    low, high = scores.interval()[0].clip(-1, 1).tolist()
    return WeightedFit(float(scores.mean[0]), p["p"], p.get("p_within_category", np.nan), (low, high))


def ridge_folds(
    ridge: ChannelRidge, splits: Sequence[ObjectSplit], brains: Sequence[Array], *, keep_inner: bool = False
) -> list[list[Fold]]:
    """For each ROI's subjects × pairs, every subject's test pairs as predicted from the other subjects."""
    ranks = [standard_ranks(brain) for brain in brains]
    fits = ridge.fit(np.vstack([*map(training_targets, ranks)]), np.vstack(ranks), keep_inner=keep_inner)
    tests = list(zip(held_out_pairs(splits), fits, strict=True))

    def folds(brain: Array, own: slice) -> Iterator[Fold]:
        for pairs, fit in tests:
            inner = fit.inner and (fit.inner[0], fit.inner[1][own])
            yield Fold(pairs, fit.predicted[own], brain[:, pairs], fit.influence[own], inner)

    ends = np.cumsum([len(brain) for brain in brains])
    return [[*folds(brain, slice(end - len(brain), end))] for brain, end in zip(brains, ends, strict=True)]


def training_targets(ranks: Array) -> Array:
    """What each subject's fit is trained on, for subjects × pairs of standard ranks: the others' mean."""
    # A cell that no training subject has stands at the mean rank. It is never scored.
    return np.nan_to_num(mean_of_others(ranks))


def null_orders(n_objects: int, categories: Array | None, n_permutations: int, seed: int) -> dict[str, Array]:
    """The orders of objects for the test `p`, and for `p_within_category` where categories allow it."""
    groups = {"p": np.zeros(n_objects)}
    if categories is not None and 1 < len(set(categories)) < n_objects:
        groups["p_within_category"] = categories
    return {name: draw_orders(labels, n_permutations, seed) for name, labels in groups.items()}


def permuted_fits(ridge: ChannelRidge, brains: Sequence[Array], orders: Array) -> Array:
    """ROIs × orders: how well a refit predicts the subjects' mean ranks with their objects in each order."""
    refit, n = ridge.refit, orders.shape[1]
    means = square(np.nan_to_num([mean_of(standard_ranks(brain)) for brain in brains]).astype(np.float32))
    cells = np.ascontiguousarray(means.reshape(len(brains), -1).T)

    def fit(batch: Array) -> Array:
        targets = cells.take(n * batch.T[:, None] + batch.T, axis=0).reshape(n, n, -1)
        return refit.held_out_covariance(targets).reshape(len(batch), -1)

    n_targets = max(_FEWEST_TARGETS, _CACHED_VALUES // refit.values_per_target)
    step = max(1, n_targets // len(brains))
    return np.vstack(in_threads(fit, np.split(orders, range(step, len(orders), step)))).T


def require_ridge_memory(n_objects: int, n_channels: int, layer: str) -> None:
    n_pairs = n_objects * (n_objects - 1) // 2
    rank = min(n_channels, n_pairs)
    batches = cpu_count() * 8 * _FEWEST_TARGETS * n_objects * max(n_objects, rank)
    require_memory(
        48 * n_pairs * n_channels + 600 * rank**2 + batches,
        f"Reweighting the {n_channels} channels of {layer} over {n_objects} objects",
        "Group the images into objects with the column `object` of stimuli.tsv, or choose narrower layers.",
    )
