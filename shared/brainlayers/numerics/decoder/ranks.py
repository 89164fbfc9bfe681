"""AUC and Spearman's r for millions of rows of predictions."""

import numba
import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.ranks import centred_ranks


def rank_scores(predictions: Array, truth: Array) -> Array:
    """Score … × trials `predictions` against `truth`: AUC if it is boolean, otherwise Spearman's r.

    Ties share their ranks, and constant predictions score chance. Predictions should be centred: those
    that agree in all but their last log2(trials) bits count as tied.
    """
    n_trials = len(truth)
    real, whole = (np.float32, np.int32) if n_trials <= 1024 else (np.float64, np.int64)
    bits = np.ascontiguousarray(predictions, real).reshape(-1, n_trials).view(whole)
    # Sorting keys that carry the trial's number is many times faster than argsort.
    index_mask = whole((1 << n_trials.bit_length()) - 1)
    keys = _sort_keys(bits, index_mask, whole(np.iinfo(whole).max))
    keys.sort(axis=1)
    if truth.dtype == bool:
        rank_sums, _ = _rank_products(keys, index_mask, truth.astype(float))
        scores = 0.5 + rank_sums / (truth.sum() * (~truth).sum())
    else:
        ranks = centred_ranks(truth)
        products, squares = _rank_products(keys, index_mask, ranks)
        scores = products / np.sqrt(np.maximum(squares, 0.5) * (ranks @ ranks))
    return scores.reshape(predictions.shape[:-1])


@numba.njit(cache=True, nogil=True)
def _sort_keys(bits: Array, index_mask: int, magnitude_mask: int) -> Array:
    """Integers in the order of the floats with these `bits`, with the column number in their low bits."""
    keys = np.empty_like(bits)
    for row in range(bits.shape[0]):
        for trial in range(bits.shape[1]):
            magnitude = bits[row, trial] & magnitude_mask & ~index_mask
            keys[row, trial] = (-magnitude if bits[row, trial] < 0 else magnitude) | trial
    return keys


@numba.njit(cache=True, nogil=True, fastmath=True)
def _rank_products(keys: Array, index_mask: int, weights: Array) -> tuple[Array, Array]:
    """Σ rank × weight and Σ rank² in each row of sorted `keys`, with ranks centred."""
    n_rows, n = keys.shape
    products, squares = np.empty(n_rows), np.empty(n_rows)
    for row in range(n_rows):
        key = keys[row]
        product, square = 0.0, (n**3 - n) / 12
        tied, tied_weight = 0, 0.0
        for place in range(n):
            weight = weights[np.uint64(key[place] & index_mask)]
            product += (place - (n - 1) / 2) * weight
            if place > 0 and (key[place] ^ key[place - 1]) & ~index_mask == 0:
                # Joining a tie raises the rank of its members by a half, and lowers this one's to theirs.
                tied += 1
                product += (tied_weight - tied * weight) / 2
                square -= tied * (tied + 1) / 4
                tied_weight += weight
            else:
                tied, tied_weight = 0, weight
        products[row], squares[row] = product, square
    return products, squares
