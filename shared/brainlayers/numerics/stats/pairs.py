"""Comparing all of a model's layers with one another."""

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.significance import ALPHA


def all_pairs(items: Array) -> Array:
    """2 × pairs: the first and second of every pair of `items`, in condensed order."""
    return items[np.array(np.triu_indices(len(items), 1))]


def tied_with_best(scores: Array, p_pairs: Array) -> Array:
    """Which other layers cannot be told from the best, given the p of each of `all_pairs`.

    Those p-values must be corrected for all pairs, because any layer could have come out best.
    """
    best = scores.argmax()
    first, second = all_pairs(np.arange(len(scores)))[:, ~(p_pairs <= ALPHA)]
    return np.concatenate([first[second == best], second[first == best]])
