"""Permutation tests in which the objects of an RDM are relabelled."""

from collections.abc import Iterator

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.rsa.rdms import count_objects, pair_objects, square
from brainlayers.rsa.scoring import BATCH_VALUES
from brainlayers.stats.shuffles import orders_within

MIN_OBJECTS_PERMUTED = 6


def draw_orders(groups: Array, n_permutations: int, seed: int) -> Array:
    """(1 + permutations) × objects: the true order, then orders that keep each object in its group."""
    rng = np.random.default_rng([seed, 3])
    return np.vstack([np.arange(len(groups)), orders_within(groups, n_permutations, rng)])


def permuted_pairs(orders: Array) -> Iterator[Array]:
    """Batches of pairs × orders: the indices that put a condensed RDM in each order."""
    first, second = pair_objects(orders.shape[1])
    pair_of = square(np.arange(len(first), dtype=np.int32))
    step = max(1, BATCH_VALUES // len(first))
    for start in range(0, len(orders), step):
        batch = orders[start : start + step].T
        yield pair_of[batch[first], batch[second]]


def permutation_p(statistics: Array) -> Array:
    """One-sided p of each test, from … × (1 + permutations) with the observed statistic first."""
    return np.mean(_reaches(statistics, statistics[..., :1]), axis=-1)


def family_p(statistics: Array) -> Array:
    """`permutation_p`, corrected for all the tests by their largest statistic in each shared permutation."""
    # These statistics are products of two sums. Their roots have like tails, so no test drowns the others.
    roots = np.sign(statistics) * np.sqrt(np.abs(statistics))
    mean = roots.mean(axis=-1, keepdims=True)
    spread = np.maximum(roots.std(axis=-1, keepdims=True), 1e-3 * np.abs(mean) + 1e-30)
    z = (roots - mean) / spread
    largest = z.reshape(-1, z.shape[-1]).max(axis=0)
    return np.maximum(np.mean(_reaches(largest, z[..., :1]), axis=-1), permutation_p(statistics))


def agreement_p(ranks: Array, n_permutations: int, seed: int) -> float:
    """Whether RDMs × pairs of standard ranks agree more than when each has its objects relabelled."""
    n_objects = count_objects(ranks.shape[1])
    if n_objects < MIN_OBJECTS_PERMUTED:
        return np.nan
    ranks = np.nan_to_num(ranks).astype(np.float32)
    orders = draw_orders(np.zeros(n_objects), n_permutations * (len(ranks) - 1), seed)
    batches = [permuted_pairs(own) for own in np.split(orders[1:], len(ranks) - 1)]
    # The length of the sum grows with the mean correlation between the RDMs.
    lengths = [np.sum(ranks.sum(axis=0) ** 2, keepdims=True)]
    for indices in zip(*batches, strict=True):
        total = ranks[0][:, None] + sum(rdm[index] for rdm, index in zip(ranks[1:], indices, strict=True))
        lengths.append(np.sum(total**2, axis=0, dtype=float))
    return float(permutation_p(np.concatenate(lengths)))


def _reaches(values: Array, observed: Array) -> Array:
    """Rounding error must not turn a tie into a win."""
    return values >= observed - 1e-4 * np.abs(observed)
