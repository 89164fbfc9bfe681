"""All that an RDM can owe to the nuisance models alone, as the columns of a regression.

Their RDMs are not enough. Take a brain and a layer that hold nothing but pixels and animacy. A correlation
divides by each pattern's length, so in both of them animacy counts for less between objects of high contrast,
and ranks bend both RDMs alike. A regression on the two RDMs would credit the layer with all that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.linalg import orth

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import pair_objects
from brainlayers.numerics.stats.ranks import standard_ranks, standardised

_POWERS = (1, 2, 3)
# The squared length of the rest of a pattern, such as its noise, where the nuisance models' part has 1.
_RESTS = (0.1, 0.5, 2.5)
_OBJECTS_PER_COMPONENT, _MOST_COMPONENTS = 8, 10
# A direction in which the columns have less than this share of their standard deviation is not worth a pair.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Nuisance:
    """One model."""

    rdms: Array
    """layers × pairs."""
    grams: Array
    """layers × objects × objects: the products of the objects' patterns."""
    centre: bool = True
    """Whether the RDMs in hand are of centred units."""

    @property
    def products(self) -> Array:
        """objects × objects: over all layers, each scaled to a mean squared length of 1."""
        grams = self.grams
        for axis in (1, 2) if self.centre else ():
            grams = grams - grams.mean(axis=axis, keepdims=True)
        return np.mean(grams / np.trace(grams, axis1=1, axis2=2)[:, None, None], axis=0) * grams.shape[1]


def nuisance_basis(models: Sequence[Nuisance], pairs: Array, brain: Array) -> Array:
    """`pairs` × columns, orthonormal. `brain` is the subjects' RDMs on those pairs."""
    values = _z(np.vstack([model.rdms[:, pairs] for model in models]))
    columns = [np.ones(len(pairs)), *values, *(rdm**power for rdm in ranks_of(values) for power in _POWERS)]
    basis = orth(np.transpose(columns), rcond=1e-7)
    basis = _extended(basis, _mixtures([model.products for model in models], pairs))
    expected = ranks_of(np.round(_z(brain).mean(axis=0, keepdims=True) @ basis @ basis.T, 8))
    return _extended(basis, np.vstack([expected**power for power in _POWERS]))


def ranks_of(rdms: Array) -> Array:
    """z-scored ranks, and 0 for a constant RDM."""
    return np.nan_to_num(standard_ranks(np.ascontiguousarray(rdms, float)))


def _mixtures(products: Sequence[Array], pairs: Array) -> Array:
    """columns × `pairs`: the terms of the correlation between patterns that mix the models with noise.

    Each model alone and all in equal parts, at each of `_RESTS`, span the mixtures between them closely.
    """
    first, second = (objects[pairs] for objects in pair_objects(len(products[0])))
    lengths = [np.diag(own).clip(0) for own in products]
    gains = [(rest + own) ** -0.5 for own in (*lengths, np.mean(lengths, axis=0)) for rest in _RESTS]
    # The constant stands for a mean pattern that was not removed.
    terms = [1, *(own[first, second] for own in products)]
    columns = [gain[first] * gain[second] * term for gain in gains for term in terms]
    # Two models that drive the same units also correlate with each other, component by component.
    components = [_components(own) * gains[-2] for own in products]
    columns += [
        a[first] * b[second] + b[first] * a[second]
        for one, other in combinations(components, 2)
        for a, b in product(one, other)
    ]
    return np.array(columns)


def _components(products: Array) -> Array:
    """components × objects: the leading ones, as many as the objects can spare."""
    sizes, vectors = np.linalg.eigh(products)
    count = min(len(sizes) // _OBJECTS_PER_COMPONENT, _MOST_COMPONENTS, np.sum(sizes > 1e-6 * sizes[-1]))
    return vectors.T[::-1][:count]


def _extended(basis: Array, columns: Array) -> Array:
    """`basis` with what columns × pairs add to it."""
    scaled = _z(np.round(columns, 8)).T / np.sqrt(len(basis))
    directions, sizes, _ = np.linalg.svd(scaled - basis @ (basis.T @ scaled), full_matrices=False)
    return np.hstack([basis, directions[:, sizes > _NEGLIGIBLE]])


def _z(rdms: Array) -> Array:
    return np.nan_to_num(standardised(rdms.astype(float)))
