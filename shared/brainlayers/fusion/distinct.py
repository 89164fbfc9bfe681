"""What sets a layer apart from its model's other layers, or an ROI from the other ROIs."""

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.fusion.matching import unit_length, unit_ranks
from brainlayers.rsa.rdms import condensed, square
from brainlayers.rsa.scoring import standardised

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
        parts[own] = unit_length(_contrasts(np.nan_to_num(standardised(rdms[own].astype(float)))))
    return parts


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
