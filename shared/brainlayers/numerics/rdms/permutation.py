"""Permutation tests in which the objects of an RDM are relabelled."""

from collections.abc import Iterator, Sequence

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import measured, pair_objects, square, typical_count
from brainlayers.numerics.rdms.scoring import BATCH_VALUES
from brainlayers.numerics.stats.shuffles import permutations_within
from brainlayers.numerics.stats.significance import MaxTest

MIN_OBJECTS_PERMUTED = 6
# Rounding error must not turn a tie into a win.
_TIE = 1e-4


def draw_orders(groups: Array, n_permutations: int, seed: int) -> Array:
    """(1 + permutations) × objects: the true order, then orders that keep each object in its group."""
    return permutations_within(groups, n_permutations, np.random.default_rng([seed, 3]))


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
    return np.mean(statistics >= statistics[..., :1] - _TIE * np.abs(statistics[..., :1]), axis=-1)


def family_p(statistics: Array) -> Array:
    """`permutation_p`, corrected for all the tests by their largest statistic in each shared permutation."""
    # These statistics are products of two sums. Their roots have like tails, so no test drowns the others.
    roots = np.sign(statistics) * np.sqrt(np.abs(statistics))
    mean = roots.mean(axis=-1, keepdims=True)
    spread = np.maximum(roots.std(axis=-1, keepdims=True), 1e-3 * np.abs(mean) + 1e-30)
    z = (roots - mean) / spread
    largest = z.reshape(-1, z.shape[-1]).max(axis=0)
    return np.maximum(MaxTest(z[..., 0], largest, _TIE * np.abs(z[..., 0])).p, permutation_p(statistics))


def agreement_p(ranks: Array, n_permutations: int, seed: int) -> float:
    """Whether RDMs × pairs of standard ranks agree more than when each has its own objects relabelled."""
    has_object, known = measured(ranks), np.isfinite(ranks)
    if typical_count(has_object) < MIN_OBJECTS_PERMUTED:
        return np.nan
    rng = np.random.default_rng([seed, 3])
    batches = [permuted_pairs(permutations_within(own, n_permutations, rng)) for own in has_object[1:]]
    ranks, statistics = np.nan_to_num(ranks).astype(np.float32), []
    for indices in zip(*batches, strict=True):
        # The length of the sum grows with the mean correlation between the RDMs.
        products = np.sum(_sum_permuted(ranks, indices) ** 2, axis=0, dtype=float) - np.sum(
            ranks**2, dtype=float
        )
        if not known.all():
            # Relabelling moves missing cells apart, which leaves fewer products and a narrower null.
            counts = _sum_permuted(known.astype(np.float32), indices)
            products /= np.sqrt(np.sum(counts * (counts - 1), axis=0).clip(1))
        statistics.append(products)
    return float(permutation_p(np.concatenate(statistics)))


def _sum_permuted(rdms: Array, indices: Sequence[Array]) -> Array:
    """pairs × orders: the first RDM as it is, plus each other one in its own orders."""
    return rdms[0][:, None] + sum(rdm[index] for rdm, index in zip(rdms[1:], indices, strict=True))
