"""The null check's shuffle, and permutations that respect a design's runs, folds or categories."""

import numpy as np

from brainlayers.core.arrays import Array


def null_order(n_items: int, seed: int, subject: str = "") -> Array:
    """The random order in which `shuffle_labels` relabels one subject's items, for the null check.

    Each subject gets their own, since a shared one would leave the subjects in agreement.
    """
    return np.random.default_rng([seed, 6, *subject.encode()]).permutation(n_items)


def orders_within(groups: Array, count: int, rng: np.random.Generator) -> Array:
    """count × items: random orders that keep each item in its group."""
    orders = np.tile(np.arange(len(groups)), (count, 1))
    for group in np.unique(groups):
        orders[:, groups == group] = rng.permuted(orders[:, groups == group], axis=1)
    return orders
