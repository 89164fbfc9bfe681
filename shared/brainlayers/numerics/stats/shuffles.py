"""Drawing at random: the null check's shuffle, permutations that respect a design, and folds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array

OBJECTS_PER_FOLD = 4
Seed = int | np.random.Generator


def null_order(n_items: int, seed: Seed, subject: str = "", within: Array | None = None) -> Array:
    """The random order in which `shuffle_labels` relabels one subject's items, for the null check.

    Each subject gets their own, since a shared one would leave the subjects in agreement. `within` labels
    groups that the items must stay in. A generator as `seed` is drawn from as it is.
    """
    rng = (
        seed if isinstance(seed, np.random.Generator) else np.random.default_rng([seed, 6, *subject.encode()])
    )
    return orders_within(np.zeros(n_items) if within is None else within, 1, rng)[0]


def shuffle_rows(table: pd.DataFrame, seed: Seed, subject: str = "") -> pd.DataFrame:
    """`table` with its values in the `null_order`, and its index as it was."""
    return table.iloc[null_order(len(table), seed, subject)].set_axis(table.index)


def orders_within(groups: Array, count: int, rng: np.random.Generator) -> Array:
    """count × items: random orders that keep each item in its group."""
    orders = np.tile(np.arange(len(groups)), (count, 1))
    for group in np.unique(groups):
        orders[:, groups == group] = rng.permuted(orders[:, groups == group], axis=1)
    return orders


def permutations_within(groups: Array, count: int, rng: np.random.Generator) -> Array:
    """(1 + count) × items: the true order, and then `orders_within`."""
    return np.vstack([np.arange(len(groups)), orders_within(groups, count, rng)])


def deal_folds(shuffle: Array, n_folds: int, strata: Sequence[Array] = ()) -> Array:
    """Each item's fold. Items are sorted by `strata`, then by a random `shuffle`, and dealt like cards."""
    return np.argsort(np.lexsort([shuffle, *strata])) % n_folds


def object_folds(n_objects: int, n_folds: int, rng: np.random.Generator) -> Array:
    """Each object's fold, of fewer than `n_folds` where a fold would hold under `OBJECTS_PER_FOLD`."""
    return deal_folds(rng.permutation(n_objects), max(2, min(n_folds, n_objects // OBJECTS_PER_FOLD)))


def first_share(groups: Array, share: float, fewest: int = 0) -> Array:
    """Whether each item is in the first `share` of its group, with at least `fewest` on either side.

    In one of `orders_within`, this is a random training set.
    """
    by_group = pd.Series(groups).groupby(groups)
    sizes = by_group.transform("size").to_numpy()
    return by_group.cumcount().to_numpy() < np.clip(np.round(share * sizes), fewest, sizes - fewest)
