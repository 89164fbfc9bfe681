"""Permutations that respect a design's runs, folds or categories."""

import numpy as np

from brainlayers.core.arrays import Array


def orders_within(groups: Array, count: int, rng: np.random.Generator) -> Array:
    """count × items: random orders that keep each item in its group."""
    orders = np.tile(np.arange(len(groups)), (count, 1))
    for group in np.unique(groups):
        orders[:, groups == group] = rng.permuted(orders[:, groups == group], axis=1)
    return orders
