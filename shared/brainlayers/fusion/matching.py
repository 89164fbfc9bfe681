"""Spearman matches over time, their ceilings, and shared variance. All take RDMs as `unit_ranks`."""

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.rsa.ceilings import spearman_brown
from brainlayers.rsa.rdms import pair_objects
from brainlayers.rsa.scoring import BATCH_VALUES, standard_ranks


def unit_ranks(rdms: Array) -> Array:
    """… × pairs of centred ranks with length 1, whose products are Spearman's r. A missing pair is 0."""
    ranks = np.empty(rdms.shape, np.float32)
    # One RDM, or one subject's, at a time: ranking takes several times the memory of its input.
    for number, own in enumerate(rdms):
        ranks[number] = unit_length(np.nan_to_num(standard_ranks(np.ascontiguousarray(own))))
    return ranks


def ceilings(recorded: Array, halves: Array | None) -> Array:
    """2 × times: the lower and upper ceiling of subjects × times × pairs, as `rsa.ceilings` defines them."""
    if len(recorded) > 1:
        total = recorded.sum(axis=0)
        lower = np.mean([np.sum(own * unit_ranks(total - own), axis=1) for own in recorded], axis=0)
        return np.array([lower, np.sum(total * unit_ranks(total), axis=1) / len(recorded)])
    if halves is None:
        return np.full((2, recorded.shape[1]), np.nan)
    lower = np.sum(halves[0] * halves[1], axis=1)
    return np.array([lower, np.sqrt(spearman_brown(lower))])


def resampled_matches(recorded: Array, targets: Array, counts: Array) -> Array:
    """targets × samples × times: the match of times × pairs on the samples × objects of `counts`.

    As in `rsa.scoring.bootstrap_scores`, a sample weighs pairs by their objects' counts and keeps the ranks.
    """
    first, second = pair_objects(counts.shape[1])
    matches = []
    for batch in np.array_split(counts, min(len(counts), 1 + len(counts) * len(first) // BATCH_VALUES)):
        weights = (batch[:, first] * batch[:, second]).astype(np.float32)
        weights *= len(first) / weights.sum(axis=1, keepdims=True).clip(1)
        x, y = weights @ recorded.T / len(first) ** 0.5, weights @ targets.T / len(first) ** 0.5
        xx, yy = weights @ recorded.T**2 - x**2, weights @ targets.T**2 - y**2
        xy = np.array([weights @ (recorded * target).T for target in targets]) - y.T[..., None] * x
        spread = yy.T[..., None] * xx
        matches.append(xy / np.sqrt(np.where(spread > 1e-5, spread, np.inf)))
    return np.concatenate(matches, axis=1)


def commonality(recorded: Array, rois: Array, layers: Array) -> Array:
    """layers × ROIs × times: the share of the variance of times × pairs that a layer and an ROI both explain.

    It is R²(ROI) + R²(layer) − R²(both), and negative where one suppresses the other's irrelevant part. It is
    0 where the layer's match is negative, which squaring would pass off as a fit.
    """
    recorded, rois, layers = (ranks.astype(float) for ranks in (recorded, rois, layers))
    by_roi, by_layer, between = (
        rois @ recorded.T,
        (layers @ recorded.T)[:, None],
        (layers @ rois.T)[..., None],
    )
    unshared = 1 - between**2
    # An ROI that equals the layer adds nothing to it.
    only_roi = (by_roi - between * by_layer) ** 2 / np.where(unshared > 1e-5, unshared, np.inf)
    return np.where(by_layer > 0, by_roi**2 - only_roi, 0)


def unit_length(rows: Array) -> Array:
    """A row that is nothing but rounding error becomes 0."""
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(lengths > 1e-4, lengths, np.inf)
