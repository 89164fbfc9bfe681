"""Spearman's r of every sphere's RDM with every layer's, and its test by permuting objects."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.parallel import spread
from brainlayers.rsa.permutation import draw_orders, permuted_pairs
from brainlayers.rsa.scoring import standard_ranks
from brainlayers.searchlight.settings import SearchlightSettings
from brainlayers.searchlight.spheres import Spheres
from brainlayers.stats.significance import ALPHA

# Each block of centres puts the layers' RDMs in every order anew, so blocks are large. The batches in which
# their own RDMs are made fit the processor's cache.
_BLOCK_VALUES, _BLOCK_CENTRES = 2**25, 4096
_BATCH_VALUES = 2**17
_PERMUTED_VALUES, _PERMUTED_RDMS = 2**25, 2048
# Rounding error must not turn a tie into a win.
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Search:
    r: Array
    """layers × voxels; NaN where a voxel's sphere is too small, or has no RDM."""
    largest: Array
    """The largest r of all layers and centres: with the true order of objects, then with each other one."""

    @property
    def p(self) -> Array:
        """layers × voxels: one-sided, and corrected for all of them."""
        below = np.searchsorted(np.sort(self.largest), self.r - _ROUNDING)
        return np.where(np.isnan(self.r), np.nan, (len(self.largest) - below) / len(self.largest))

    @property
    def threshold(self) -> float:
        """The r above which p is significant."""
        return float(np.sort(self.largest)[::-1][int(ALPHA * len(self.largest))]) + _ROUNDING


def search(patterns: Array, spheres: Spheres, model_rdms: Array, settings: SearchlightSettings) -> Search:
    """`patterns` is voxels × objects, and `model_rdms` layers × pairs, each finite and not constant."""
    models = np.ascontiguousarray(_unit_ranks(model_rdms).T)
    orders = draw_orders(np.zeros(patterns.shape[1]), settings.permutations, settings.seed)
    centres = np.flatnonzero(spheres.sizes >= settings.min_voxels)
    blocks = _pieces(centres, min(_BLOCK_CENTRES, _BLOCK_VALUES // len(models)))
    job = partial(_search_block, np.ascontiguousarray(patterns, float), spheres, models, orders)
    r, largest = np.full((len(model_rdms), len(patterns)), np.nan, np.float32), np.full(len(orders), -1.0)
    for block, (own, own_largest) in zip(blocks, spread(job, blocks, "Searching"), strict=True):
        r[:, block], largest = own, np.maximum(largest, own_largest)
    return Search(r, largest)


def _search_block(
    patterns: Array, spheres: Spheres, models: Array, orders: Array, centres: Array
) -> tuple[Array, Array]:
    """layers × centres, and each order's largest r. `models` is pairs × layers."""
    n_pairs, n_layers = models.shape
    batches = _pieces(centres, _BATCH_VALUES // max(n_pairs, spheres.full_size * patterns.shape[1]))
    ranks = np.concatenate([_unit_ranks(spheres.rdms(patterns, batch)) for batch in batches])
    r = (ranks @ models).T
    ranks = ranks[np.isfinite(r[0])]
    largest = []
    for some in _pieces(orders, min(_PERMUTED_RDMS, _PERMUTED_VALUES // n_pairs) // n_layers):
        for pairs in permuted_pairs(some):
            products = ranks @ models.take(pairs, axis=0).reshape(n_pairs, -1)
            largest.append(products.max(axis=0, initial=-1).reshape(-1, n_layers).max(axis=1))
    return r, np.concatenate(largest)


def _unit_ranks(rdms: Array) -> Array:
    """Ranks whose products are Spearman's r. An RDM that is constant or incomplete has NaN among them."""
    return (standard_ranks(np.round(rdms, 10)) / np.sqrt(rdms.shape[1])).astype(np.float32)


def _pieces(items: Array, size: int) -> list[Array]:
    size = max(1, size)
    return [items[start : start + size] for start in range(0, len(items), size)]
