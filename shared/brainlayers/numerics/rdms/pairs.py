"""Which pairs of objects a condensed RDM holds: all of them, or with many objects those within blocks.

Pairs grow with the square of the objects. Those within random blocks of a bounded size grow in proportion,
and are a fair sample of the rest. docs/rsa_large.md says what that costs.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from math import isqrt

import numpy as np
from scipy.sparse import csr_array

from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.shuffles import OBJECTS_PER_FOLD

BLOCK_OBJECTS = 160
MOST_BUNDLES = 120
"""Blocks whose numbers differ by a multiple of this are a bundle, which permutations treat as one block."""
# Blocks shrink, down to the smallest size, once the study would have more pairs than this. So subjects who
# each bring images of their own do not lengthen each other's RDMs.
_ENOUGH_PAIRS, _SMALLEST_BLOCK = 400_000, 10
_LANDMARKS = 256


@lru_cache(maxsize=16)
def pair_objects(n_objects: int) -> tuple[Array, Array]:
    """The first and the second object of each pair."""
    first, second = np.triu_indices(n_objects, 1)
    return first, second


def count_objects(n_pairs: int) -> int:
    return (1 + isqrt(1 + 8 * n_pairs)) // 2


class Pairs:
    """The pairs within each of `blocks`, block after block. A block is an array of objects' indices."""

    def __init__(self, blocks: Sequence[Array], n_objects: int) -> None:
        self.blocks, self.n_objects = list(blocks), n_objects
        self.first, self.second = np.hstack([own[np.array(pair_objects(len(own)))] for own in blocks])
        ends = np.cumsum([0, *(len(own) * (len(own) - 1) // 2 for own in blocks)]).tolist()
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        """Where each block's own condensed RDM lies."""

    def __len__(self) -> int:
        return len(self.first)

    @property
    def complete(self) -> bool:
        """Whether these are all the pairs of the objects."""
        return len(self.blocks) == 1

    @property
    def among_all(self) -> Array:
        """Where each pair lies in the condensed RDM of all the objects."""
        return self.first * (2 * self.n_objects - self.first - 3) // 2 + self.second - 1

    @cached_property
    def members(self) -> csr_array:
        """objects × pairs: 1 where the object is in the pair."""
        return membership(self.first, self.second, self.n_objects)

    @cached_property
    def block_of(self) -> Array:
        """Each object's block."""
        block_of = np.empty(self.n_objects, int)
        for number, block in enumerate(self.blocks):
            block_of[block] = number
        return block_of

    @cached_property
    def padded(self) -> Array:
        """blocks × objects. A block that is shorter than the longest repeats its last object."""
        size = max(map(len, self.blocks))
        return np.array([np.pad(block, (0, size - len(block)), "edge") for block in self.blocks])

    @cached_property
    def cells(self) -> Array:
        """Where each pair lies in the flattened blocks × objects × objects matrices of `padded`."""
        row, column = self._places
        return row[self.first] + column[self.second]

    @cached_property
    def diagonal(self) -> Array:
        """Where each object meets itself in those matrices."""
        return self._places.sum(axis=0)

    @cached_property
    def landmarks(self) -> Array:
        """Some objects from all blocks, whose products with the rest show the main directions of a layer."""
        return np.concatenate(self.blocks)[:: -(-self.n_objects // _LANDMARKS)]

    def part(self, chosen: Array, fewest: int = 2) -> "tuple[Pairs, Array, Array] | None":
        """The blocks that hold the `chosen` objects, as a study of their own, and its objects and pairs here.

        None where that saves little, or leaves under `fewest` blocks. One would count as a complete RDM.
        """
        numbers = np.unique(self.block_of[chosen])
        if not fewest <= len(numbers) <= len(self.blocks) / 2:
            return None
        objects = np.sort(np.concatenate([self.blocks[n] for n in numbers]))
        part = Pairs([np.searchsorted(objects, self.blocks[n]) for n in numbers], len(objects))
        return part, objects, np.r_[*(self.spans[n] for n in numbers)]

    def relabelled(self, orders: Array) -> Array:
        """pairs × orders: the indices that put an RDM in each of orders × objects, within its blocks."""
        row, column = self._places
        moved = np.ascontiguousarray(orders.T)
        row, column = row[moved], column[moved]
        return self._pair_at.take(row.take(self.first, axis=0) + column.take(self.second, axis=0))

    @cached_property
    def _places(self) -> Array:
        """2 × objects: the start of each one's row in the flattened matrices, and its column."""
        places, size = np.empty((2, self.n_objects), np.intp), self.padded.shape[1]
        for number, block in enumerate(self.blocks):
            places[:, block] = size * (number * size + np.arange(len(block))), np.arange(len(block))
        return places

    @cached_property
    def _pair_at(self) -> Array:
        table = np.zeros((*self.padded.shape, self.padded.shape[1]), np.intp)
        table.flat[self.cells] = np.arange(len(self))
        return (table + table.mT).ravel()


def membership(first: Array, second: Array, n_objects: int) -> csr_array:
    """objects × pairs: 1 where the object is the pair's `first` or `second`."""
    cells = np.concatenate([first, second]), np.tile(np.arange(len(first)), 2)
    return csr_array((np.ones(2 * len(first), np.float32), cells), (n_objects, len(first)))


@lru_cache(maxsize=16)
def all_pairs(n_objects: int) -> Pairs:
    return Pairs([np.arange(n_objects)], n_objects)


def pairs_of(rdms: Array, pairs: Pairs | None = None) -> Pairs:
    """`pairs` if they are given, or else all those that … × pairs `rdms` must then hold."""
    return all_pairs(count_objects(rdms.shape[-1])) if pairs is None else pairs


def count_blocks(n_objects: int, n_folds: int, size: int | None = None) -> int:
    """A multiple of the folds, each of which holds out whole blocks of about `size` objects."""
    size = size or int(np.clip(2 * _ENOUGH_PAIRS / n_objects, _SMALLEST_BLOCK, BLOCK_OBJECTS))
    n_folds = max(2, min(n_folds, n_objects // OBJECTS_PER_FOLD))
    return n_folds * max(1, round(n_objects / (n_folds * size)))


def random_blocks(
    n_objects: int, n_folds: int, seed: int, *, size: int | None = None, alike: Array | None = None
) -> Pairs:
    """The pairs within random blocks of objects.

    Objects with the same label in `alike`, such as those that the same subjects saw, are kept together.
    """
    order = np.random.default_rng([seed, 7]).permutation(n_objects)
    if alike is not None:
        order = order[np.argsort(alike[order], kind="stable")]
    blocks = np.array_split(order, count_blocks(n_objects, n_folds, size))
    return Pairs([np.sort(block) for block in blocks], n_objects)
