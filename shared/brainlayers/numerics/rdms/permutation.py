"""Permutation tests in which the objects of an RDM are relabelled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import measured, typical_count
from brainlayers.numerics.rdms.pairs import MOST_BUNDLES, Pairs, all_pairs, pairs_of
from brainlayers.numerics.rdms.scoring import BATCH_VALUES
from brainlayers.numerics.stats.shuffles import permutations_within
from brainlayers.numerics.stats.significance import MaxTest

MIN_OBJECTS_PERMUTED = 6
# Rounding error must not turn a tie into a win.
_TIE = 1e-4
# Each block gets this many orders, or with few blocks, its share of the second number.
_FEWEST_ORDERS, _ALL_ORDERS = 16, 200
_CACHED_VALUES = 2**18


@dataclass(frozen=True)
class Relabelling:
    """The permutations of a test.

    In blocks, each bundle of blocks has its true order and a few random ones, and a permutation picks one of
    them for each bundle. Under the null hypothesis the true order is like any other of a bundle's, so the
    test is exact, and thousands of permutations cost little more than the few orders.
    """

    orders: Array
    """orders × objects, the true one first."""
    choices: Array
    """(1 + permutations) × bundles: the order that each bundle takes."""

    def totals(self, by_block: Array) -> Array:
        """(1 + permutations) × …, for a statistic that is the sum of its blocks × orders × … parts."""
        return sum((own[chosen] for own, chosen in zip(by_block, cycle(self.choices.T))), np.zeros(()))


def draw_relabelling(
    pairs: Pairs, groups: Array, n_permutations: int, seed: int | np.random.Generator
) -> Relabelling:
    """Permutations that keep each object in its block, and in its one of `groups`."""
    rng = seed if isinstance(seed, np.random.Generator) else np.random.default_rng([seed, 3])
    if pairs.complete:
        orders = permutations_within(groups, n_permutations, rng)
        return Relabelling(orders, np.arange(len(orders))[:, None])
    n_orders = count_orders(len(pairs.blocks))
    cells = np.unique(groups, return_inverse=True)[1] * len(pairs.blocks) + pairs.block_of
    # Sorting by cell and then at random shuffles every cell at once.
    keys = cells + rng.random((n_orders, len(cells)))
    orders = np.argsort(keys, axis=1)[:, np.argsort(np.argsort(cells, kind="stable"))]
    choices = rng.integers(n_orders, size=(1 + n_permutations, min(len(pairs.blocks), MOST_BUNDLES)))
    orders[0], choices[0] = np.arange(len(cells)), 0
    return Relabelling(orders, choices)


def count_orders(n_blocks: int) -> int:
    return max(_FEWEST_ORDERS, _ALL_ORDERS // n_blocks)


def draw_orders(groups: Array, n_permutations: int, seed: int) -> Array:
    """(1 + permutations) × objects: the true order, then orders that keep each object in its group."""
    return permutations_within(groups, n_permutations, np.random.default_rng([seed, 3]))


def permuted_pairs(orders: Array) -> Iterator[Array]:
    """Batches of pairs × orders: the indices that put a condensed RDM in each order."""
    pairs = all_pairs(orders.shape[1])
    step = max(1, BATCH_VALUES // len(pairs))
    for start in range(0, len(orders), step):
        yield pairs.relabelled(orders[start : start + step])


def permutation_p(statistics: Array) -> Array:
    """One-sided p of each test, from … × (1 + permutations) with the observed statistic first."""
    return np.mean(statistics >= statistics[..., :1] - _TIE * np.abs(statistics[..., :1]), axis=-1)


def family_p(statistics: Array) -> Array:
    """`permutation_p`, corrected for all the tests by their largest statistic in each shared permutation."""
    # These statistics are products of two sums. Their roots have like tails, so no test drowns the others.
    return largest_p(_roots(statistics), permutation_p(statistics))


def largest_p(statistics: Array, uncorrected: Array) -> Array:
    """`family_p` for … × (1 + permutations) statistics whose tails are alike as they are."""
    z, largest = _standardised(statistics, statistics)
    return np.maximum(MaxTest(z[..., 0], largest, _TIE * np.abs(z[..., 0])).p, uncorrected)


def family_range(statistics: Array, ends: Array) -> Array:
    """… × 2: where `family_p` might lie with another seed, if the observed statistics might lie anywhere
    between their … × 2 `ends`. The range also allows for the sampling error of the permutations."""
    z, largest = _standardised(_roots(ends[..., ::-1]), _roots(statistics))
    n = len(largest)
    p = (1 + (n - 1) * MaxTest(z, largest[1:]).p) / n
    return (p + np.array([-2, 2]) * np.sqrt(p * (1 - p) / n)).clip(1 / n, 1)


def _roots(statistics: Array) -> Array:
    return np.sign(statistics) * np.sqrt(np.abs(statistics))


def _standardised(values: Array, statistics: Array) -> tuple[Array, Array]:
    """`values` as z-scores among each test's `statistics`, and each permutation's largest such score."""
    mean = statistics.mean(axis=-1, keepdims=True)
    spread = np.maximum(statistics.std(axis=-1, keepdims=True), 1e-3 * np.abs(mean) + 1e-30)
    largest = ((statistics - mean) / spread).reshape(-1, statistics.shape[-1]).max(axis=0)
    return (values - mean) / spread, largest


def agreements(ranks: Sequence[Array], n_permutations: int, seed: int, pairs: Pairs | None = None) -> Array:
    """ROIs × (1 + permutations): how far each ROI's RDMs × pairs of standard ranks agree, as they are and
    when each RDM has its own objects relabelled. NaN with too few objects."""
    pairs = pairs_of(ranks[0], pairs)
    statistics = np.full((len(ranks), 1 + n_permutations), np.nan)
    alike: dict[bytes, list[int]] = {}
    for number, own in enumerate(ranks):
        if typical_count(has_object := measured(own, pairs)) >= MIN_OBJECTS_PERMUTED:
            alike.setdefault(has_object.tobytes(), []).append(number)
    for numbers in alike.values():
        rng, has_object = np.random.default_rng([seed, 3]), measured(ranks[numbers[0]], pairs)
        # Only blocks that two RDMs have can agree. Where those are few, each needs more orders.
        shared, objects, cells = pairs.part(has_object.sum(axis=0) > 1, 1) or (
            pairs,
            slice(None),
            slice(None),
        )
        drawn = [draw_relabelling(shared, own, n_permutations, rng) for own in has_object[1:, objects]]
        values = np.stack([ranks[number][:, cells] for number in numbers], axis=-1, dtype=np.float32)
        known = np.isfinite(values)
        products = drawn[0].totals(_products(np.nan_to_num(values), drawn, shared))
        if not known.all():
            # Relabelling moves missing cells apart, which leaves fewer products and a narrower null.
            products /= np.sqrt(drawn[0].totals(_products(known.astype(np.float32), drawn, shared)).clip(1))
        statistics[numbers] = products.T
    return statistics


def _products(values: Array, drawn: Sequence[Relabelling], pairs: Pairs) -> Array:
    """blocks × orders × ROIs: products of each two of RDMs × pairs × ROIs, all but the first relabelled."""
    n_orders, starts = len(drawn[0].orders), [span.start for span in pairs.spans]
    products = np.empty((len(starts), n_orders, values.shape[2]))
    step = max(1, _CACHED_VALUES // values[0].size)
    for start in range(0, n_orders, step):
        batch = slice(start, start + step)
        total = values[0][:, None] + values[1].take(pairs.relabelled(drawn[0].orders[batch]), axis=0)
        for rdm, own in zip(values[2:], drawn[1:], strict=True):
            total += rdm.take(pairs.relabelled(own.orders[batch]), axis=0)
        # The length of the sum grows with the mean correlation between the RDMs.
        total *= total
        products[:, batch] = [total[span].sum(axis=0, dtype=float) for span in pairs.spans]
    return products - np.add.reduceat((values**2).sum(axis=0, dtype=float), starts)[:, None]
