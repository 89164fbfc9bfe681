"""What sets a layer apart from its model's other layers, or an ROI from the other ROIs."""

import numpy as np

from brainlayers.analyses.fusion.matching.courses import Course, course_of
from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import condensed, pair_objects, square
from brainlayers.numerics.rdms.scoring import BATCH_VALUES, MIN_OBJECTS_FIXED, mean_of
from brainlayers.numerics.stats.bootstrap import Scores
from brainlayers.numerics.stats.ranks import standardised, unit_length, unit_ranks

# Enough to steady the weights of layers that are nearly alike, and little beside an RDM's variance of 1.
_RIDGE = 0.1
# A direction is damped by half in variance once it is this many times as strong as the average one.
_DOMINANT = 10


def distinct_parts(rdms: Array, families: Array) -> Array:
    """For unranked targets × pairs, as many contrasts of pairs, each with mean 0 and length 1.

    An RDM's product with one is proportional to that target's weight in a regression on its whole family.
    A target with no family has nothing to be set apart from, and keeps its ranks.
    """
    parts = unit_ranks(rdms)
    names, sizes = np.unique(families, return_counts=True)
    for family in names[sizes > 1]:
        own = families == family
        z = standardised(rdms[own].astype(float))
        # A pair that a target lacks takes its family's mean, and so does not set it apart.
        parts[own] = unit_length(_contrasts(np.nan_to_num(np.where(np.isnan(z), mean_of(z), z))))
    return parts


def distinct_courses(parts: Array, ranks: Array, counts: Array, seed: int) -> list[Course]:
    """Pearson's r of each of `parts` with the recordings' `unit_ranks`, subjects × times × pairs.

    Ranking a contrast would bring back what it leaves out, so this is not the Spearman's r of plain matches.
    """
    with_data = np.vstack([np.ones_like(counts[0]), counts])
    samples = np.stack([_resampled(own, parts, with_data).swapaxes(1, 2) for own in ranks], axis=2)
    return [course_of(Scores.of(own, counts.shape[1], MIN_OBJECTS_FIXED), seed) for own in samples]


def _resampled(recorded: Array, targets: Array, counts: Array) -> Array:
    """targets × samples × times: the correlation with times × pairs on the samples × objects of `counts`.

    As in `bootstrap_scores`, a sample weighs pairs by their objects' counts and keeps the ranks.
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


def _contrasts(rdms: Array) -> Array:
    """Generalised least squares with a ridge, on the objects × objects products that the distances imply.

    Sensors resolve few dimensions of an area, so by luck they stretch or shrink its strongest directions. A
    plain regression would take that for a change of layer.
    """
    distances = square(rdms)
    centring = np.eye(distances.shape[-1]) - 1 / distances.shape[-1]
    powers, axes = np.linalg.eigh(-centring @ distances.mean(axis=0) @ centring)
    # Where a family's RDMs cancel, no direction is strong.
    strengths = powers.clip(0) / max(powers.clip(0).mean(), 1e-6)
    damping = centring @ axes / np.sqrt(1 + strengths / _DOMINANT)
    products = -(damping.T @ distances @ damping).reshape(len(rdms), -1)
    # The intercept: the products that adding a constant to all distances would add.
    constant = unit_length((damping.T @ damping).ravel())
    products = unit_length(products - np.outer(products @ constant, constant))
    weights = np.linalg.solve(products @ products.T + _RIDGE * np.eye(len(rdms)), products)
    return -condensed(damping @ weights.reshape(distances.shape) @ damping.T)
