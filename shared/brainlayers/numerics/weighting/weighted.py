"""Weighted RSA: a layer's channels reweighted by ridge, and scored on held-out objects and subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array, as_floats
from brainlayers.core.errors import InputError
from brainlayers.numerics.rdms.distances import (
    checked_rdms,
    count_objects,
    layer_rdms,
    measured,
    pairs_among,
    typical_count,
    varies,
)
from brainlayers.numerics.rdms.pairs import Pairs, all_pairs, random_blocks
from brainlayers.numerics.rdms.permutation import Relabelling, draw_relabelling, permutation_p
from brainlayers.numerics.rdms.samples import Samples
from brainlayers.numerics.rdms.scoring import Fold, bootstrap_fitted_scores, mean_of_others
from brainlayers.numerics.stats.bootstrap import object_counts
from brainlayers.numerics.stats.ranks import standard_ranks
from brainlayers.numerics.weighting.permuted import PermutedTargets as PermutedTargets
from brainlayers.numerics.weighting.ridge import ChannelRidge
from brainlayers.numerics.weighting.sizes import ALL_PAIRS_UP_TO, MIN_OBJECTS_RIDGE, ridge_bytes
from brainlayers.numerics.weighting.splits import ObjectSplit, block_splits, draw_splits, held_out_pairs
from brainlayers.runtime.limits import require_memory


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
    all_pairs_up_to: int = ALL_PAIRS_UP_TO,
) -> WeightedFit:
    """Reweight a layer's channels to predict the brain's RDMs, and score that on held-out objects.

    Args:
        features: n stimuli × channels × …. Each stimulus is one object.
        rdms: subjects × n × n, or one n × n. Missing cells are NaN.
        categories: n labels, for a test within categories; by default there is none.
        n_permutations: relabellings of the objects for the p-values; 1000 by default.
        n_bootstrap: samples of objects for the interval; 1000 by default.
        seed: for the folds, relabellings and samples; 0 by default.
        all_pairs_up_to: with more stimuli than this, 400 by default, only pairs within random blocks count.

    Returns:
        Spearman's r as `.score`, with `.interval`, `.p` and `.p_within_category`.
    """
    features, brain = as_floats(features, "features"), checked_rdms(rdms, "rdms")
    n = count_objects(brain.shape[1])
    if features.ndim < 2 or len(features) != n or not features.size:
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
    pairs = all_pairs(n) if n <= all_pairs_up_to else random_blocks(n, 5, seed)
    require_ridge_memory(n, features.shape[1], "features", len(pairs))
    brain = brain[:, pairs.among_all]
    layer = layer_rdms([features.reshape(n, features.shape[1], -1)], np.arange(n), pairs=pairs)
    if not varies(layer.channels.T).any():
        raise InputError("features are the same for every stimulus, or not finite, so nothing can be fitted.")
    splits = draw_splits(n, n_folds=5, n_repeats=5, seed=seed) if pairs.complete else block_splits(pairs, 5)
    ridge = ChannelRidge(layer.channels, splits, layer.plain)
    folds = ridge_folds(ridge, splits, [brain])
    scores = bootstrap_fitted_scores(folds, Samples(object_counts(n, n_bootstrap, seed), pairs))
    labels = None if categories is None else np.array([str(category) for category in categories])[kept]
    p = {
        name: float(permutation_p(PermutedTargets([brain], relabelling).fits(ridge))[0])
        for name, relabelling in null_relabellings(pairs, labels, n_permutations, seed).items()
    }
    low, high = scores.interval()[0].clip(-1, 1).tolist()
    return WeightedFit(float(scores.mean[0]), p["p"], p.get("p_within_category", np.nan), (low, high))


class Targets:
    """Each ROI's subjects × pairs, ranked and divided into folds once for all layers."""

    def __init__(self, brains: Sequence[Array], splits: Sequence[ObjectSplit]) -> None:
        ends = np.cumsum([len(brain) for brain in brains])
        self.rows = [slice(end - len(brain), end) for brain, end in zip(brains, ends, strict=True)]
        self.ranks = np.empty((ends[-1], brains[0].shape[1]), np.float32)
        self.trained = np.empty_like(self.ranks, order="F")
        for rows, brain in zip(self.rows, brains, strict=True):
            self.ranks[rows] = ranks = standard_ranks(brain)
            self.trained[rows] = training_targets(ranks)
        self.tests = held_out_pairs(splits)
        self.observed = [[brain[:, pairs] for pairs in self.tests] for brain in brains]


def ridge_folds(
    ridge: ChannelRidge,
    splits: Sequence[ObjectSplit],
    brains: Sequence[Array] | Targets,
    *,
    keep_inner: bool = False,
) -> list[list[Fold]]:
    """For each ROI's subjects × pairs, every subject's test pairs as predicted from the other subjects."""
    targets = brains if isinstance(brains, Targets) else Targets(brains, splits)
    fits = ridge.fit(targets.trained, targets.ranks, keep_inner=keep_inner)
    return [
        [
            Fold(
                pairs,
                fit.predicted[own],
                seen,
                fit.influence[own],
                fit.inner and (fit.inner[0], fit.inner[1][own]),
            )
            for pairs, fit, seen in zip(targets.tests, fits, observed, strict=True)
        ]
        for own, observed in zip(targets.rows, targets.observed, strict=True)
    ]


def fixed_folds(rdm: Array, splits: Sequence[ObjectSplit], targets: Targets) -> list[list[Fold]]:
    """As `ridge_folds`, for an `rdm` that has nothing to reweight. No training object moves its score."""
    predicted, n_objects = [rdm[None, pairs] for pairs in targets.tests], len(splits[0].fold_of)
    return [
        [
            Fold(pairs, own, seen, np.broadcast_to(np.float32(0), (len(seen), n_objects)))
            for pairs, own, seen in zip(targets.tests, predicted, observed, strict=True)
        ]
        for observed in targets.observed
    ]


def training_targets(ranks: Array) -> Array:
    """What each subject's fit is trained on, for subjects × pairs of standard ranks: the others' mean."""
    # A cell that no training subject has stands at the mean rank. It is never scored.
    return np.nan_to_num(mean_of_others(ranks))


def null_relabellings(
    pairs: Pairs, categories: Array | None, n_permutations: int, seed: int
) -> dict[str, Relabelling]:
    """The permutations of the test `p`, and of `p_within_category` where categories allow it."""
    groups = {"p": np.zeros(pairs.n_objects)}
    if categories is not None and 1 < len(set(categories)) < pairs.n_objects:
        groups["p_within_category"] = categories
    return {name: draw_relabelling(pairs, labels, n_permutations, seed) for name, labels in groups.items()}


def null_orders(n_objects: int, categories: Array | None, n_permutations: int, seed: int) -> dict[str, Array]:
    """The orders of objects of `null_relabellings` over all pairs."""
    tests = null_relabellings(all_pairs(n_objects), categories, n_permutations, seed)
    return {name: own.orders for name, own in tests.items()}


def permuted_fits(ridge: ChannelRidge, brains: Sequence[Array], orders: Array) -> Array:
    """ROIs × orders: how well a refit predicts the subjects' mean ranks with their objects in each order."""
    return PermutedTargets(brains, Relabelling(orders, np.arange(len(orders))[:, None])).fits(ridge)


def require_ridge_memory(n_objects: int, n_channels: int, layer: str, n_pairs: int | None = None) -> None:
    """`n_pairs` are all the pairs of the objects by default."""
    require_memory(
        ridge_bytes(n_objects, n_channels, n_pairs),
        f"Reweighting the {n_channels} channels of {layer} over {n_objects} objects",
        "Group the images into objects with the column `object` of stimuli.tsv, or choose narrower layers.",
    )
