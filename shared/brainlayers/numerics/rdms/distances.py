"""Making RDMs. They are kept condensed: one entry a pair of objects, in the order of `pair_objects`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt

import numpy as np
from scipy.sparse import csr_array

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.numerics.gram import centred, read_gram, u_centred

# Differences below this share are rounding error, and must not break ties.
_ROUNDING = 1e-12
_CACHED_VALUES = 2**19
MIN_OBJECTS_U_CENTRED = 4


@dataclass(frozen=True)
class LayerRdms:
    unweighted: Array
    """pairs: 1 − Pearson's r over all units; NaN where an object's pattern is constant."""
    plain: Array
    """pairs × 2: that RDM with the units centred, and as they are."""
    channels: Array
    """pairs × channels: Euclidean distance over each channel's positions."""
    n_dropped: int
    """How many units were left out because they are not finite."""
    gram: Array
    """objects × objects: the products of their patterns, over all units."""


@lru_cache(maxsize=8)
def pair_objects(n_objects: int) -> tuple[Array, Array]:
    """The first and the second object of each pair."""
    first, second = np.triu_indices(n_objects, 1)
    return first, second


@lru_cache(maxsize=16)
def pair_members(n_objects: int) -> csr_array:
    """objects × pairs: 1 where the object is in the pair."""
    objects = np.concatenate(pair_objects(n_objects))
    pairs = np.tile(np.arange(len(objects) // 2), 2)
    return csr_array((np.ones(len(objects), np.float32), (objects, pairs)), (n_objects, len(pairs) // 2))


def pairs_among(chosen: Array) -> Array:
    """The indices of the pairs whose objects are both `chosen`, in the order of those objects' own RDM."""
    first, second = pair_objects(len(chosen))
    return np.flatnonzero(chosen[first] & chosen[second])


def count_objects(n_pairs: int) -> int:
    return (1 + isqrt(1 + 8 * n_pairs)) // 2


def condensed(rdms: Array) -> Array:
    """… × n × n as … × pairs."""
    return rdms[..., *pair_objects(rdms.shape[-1])]


def square(rdms: Array) -> Array:
    """… × pairs as … × n × n, with a diagonal of zeros."""
    n_objects = count_objects(rdms.shape[-1])
    first, second = pair_objects(n_objects)
    matrices = np.zeros((*rdms.shape[:-1], n_objects, n_objects), rdms.dtype)
    matrices[..., first, second] = matrices[..., second, first] = rdms
    return matrices


def varies(rdms: Array) -> Array:
    """Whether each of … × pairs has two different entries, without which it correlates with nothing."""
    return np.fmax.reduce(rdms, axis=-1) > np.fmin.reduce(rdms, axis=-1)


def measured(rdms: Array) -> Array:
    """count × objects: whether each of count × pairs has any cell of each object."""
    return (pair_members(count_objects(rdms.shape[1])) @ np.isfinite(rdms).T).T > 0


def typical_count(has_object: Array) -> int:
    """How many objects at least half of subjects × objects have. A test's minimum is held against this."""
    return int(np.sort(has_object.sum(axis=1))[len(has_object) // 2])


def checked_rdms(rdms: Array, name: str) -> Array:
    """A caller's RDMs, count × n × n or one n × n, as count × pairs."""
    rdms = np.asarray(rdms, dtype=float)
    if rdms.ndim not in (2, 3) or rdms.shape[-1] != rdms.shape[-2] or rdms.shape[-1] < 3 or not rdms.size:
        raise InputError(f"{name} has shape {rdms.shape}, but should be count × n × n, with n at least 3.")
    rdms = rdms.reshape(-1, *rdms.shape[-2:])
    if np.isinf(rdms).any():
        raise InputError(f"{name} holds infinite values. Mark missing cells with NaN.")
    upper, lower = condensed(rdms), condensed(rdms.mT)
    if (np.abs(upper - lower) > 1e-4 * np.fmax.reduce(np.abs(upper), axis=None)).any():
        raise InputError(f"{name} is not symmetric. Give both triangles of each RDM the same values.")
    rdms = np.where(np.isnan(upper), lower, upper)
    if not varies(rdms).all():
        raise InputError(f"{name}[{np.argmin(varies(rdms))}] is constant or empty. Leave it out.")
    return rdms


def average_objects(values: Array, object_of: Array, n_objects: int) -> Array:
    """stimuli × … as objects × …. A stimulus of object −1 is left out, and an object with none is NaN."""
    used = np.flatnonzero(object_of >= 0)
    members = csr_array((np.ones(len(used), values.dtype), (object_of[used], used)), (n_objects, len(values)))
    with np.errstate(invalid="ignore"):
        means = members @ values.reshape(len(values), -1) / members.sum(axis=1)[:, None]
    return means.reshape(n_objects, *values.shape[1:])


def object_rdm(rdm: Array, object_of: Array, n_objects: int) -> Array:
    """pairs: the mean of the known cells between two objects' images, from stimuli × stimuli."""
    known = np.isfinite(rdm)
    both = np.stack([np.where(known, rdm, 0.0), known], axis=-1).astype(float)
    rows = average_objects(both, object_of, n_objects).swapaxes(0, 1)
    sums, shares = condensed(average_objects(rows, object_of, n_objects).T)
    return sums / np.where(shares > 0, shares, np.nan)


def correlation_rdm(patterns: Array, *, centre: bool = False) -> Array:
    """1 − Pearson's r between the rows of objects × units. A row with NaN has NaN in all its pairs.

    `centre` first removes each unit's mean over the objects. That mean is mostly what all stimuli share, such
    as their background, and otherwise makes the RDM say little but how far each object is from it.
    """
    patterns = patterns.astype(float)
    return _correlation_distances(patterns @ patterns.T, patterns.sum(axis=1), patterns.shape[1], centre)


def untied_rdm(patterns: Array, run_overlap: Array | None = None) -> Array:
    """The centred `correlation_rdm` of objects × units, as tests need it: for pure noise, flat on average.

    Each object's noise is part of the mean that centring takes from the others. Objects with fewer images or
    repeats then seem unlike the rest in every subject and half, which would pass for structure. So would the
    baselines of shared runs, whose part is removed given `run_overlap`: how far each pair shared its runs.
    """
    patterns = patterns.astype(float)
    seen = np.isfinite(patterns).all(axis=1)
    if seen.sum() < MIN_OBJECTS_U_CENTRED:
        return correlation_rdm(patterns, centre=True)
    patterns -= patterns[seen].mean(axis=0)
    patterns -= patterns.mean(axis=1, keepdims=True)
    products = patterns @ patterns.T
    lengths = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), np.nan))
    scales = condensed(np.outer(lengths, lengths))
    similarity = condensed(u_centred(products)) / scales
    if run_overlap is not None:
        # Baselines add to the products, so they show less in the correlations of noisier objects.
        overlap = np.where(np.isnan(products), np.nan, square(np.nan_to_num(run_overlap)))
        shared = condensed(u_centred(overlap)).round(10) / scales
        if size := np.nansum(shared**2):
            similarity -= shared * np.nansum(shared * similarity) / size
    return np.round(1 - similarity, 10)


def layer_rdms(blocks: Iterable[Array], object_of: Array, *, centre: bool = True) -> LayerRdms:
    """The RDMs of a layer given as blocks of stimuli × channels × positions, averaged over each object.

    `centre` says which of the two plain RDMs is the unweighted one.
    """
    n_objects = object_of.max() + 1
    sums, channels = np.zeros(n_objects), []

    def products(patterns: Array) -> Iterator[Array]:
        by_channel = patterns.transpose(1, 0, 2)
        grams = by_channel @ by_channel.mT
        channels.append(_euclidean_distances(grams).astype(np.float32))
        sums[:] += patterns.sum(axis=(1, 2))
        yield grams.sum(axis=0)

    means = (average_objects(block, object_of, n_objects).astype(float) for block in _cached_parts(blocks))
    gram, n_units, n_dropped = read_gram(means, products)
    plain = np.column_stack([_correlation_distances(gram, sums, n_units, own) for own in (True, False)])
    return LayerRdms(plain[:, 0 if centre else 1], plain, np.concatenate(channels).T, n_dropped, gram)


def _cached_parts(blocks: Iterable[Array]) -> Iterator[Array]:
    """A few channels at a time, so that their copies and Gram matrices stay in the processor's cache."""
    for block in blocks:
        n_stimuli, n_channels, n_positions = block.shape
        step = max(1, _CACHED_VALUES // (n_stimuli * max(n_stimuli, n_positions)))
        yield from np.split(block, range(step, n_channels, step), axis=1)


def _correlation_distances(gram: Array, sums: Array, n_units: int, centre: bool) -> Array:
    covariance = gram - np.outer(sums, sums) / max(n_units, 1)
    if centre and (seen := np.isfinite(sums)).any():
        # Centring the units centres the rows and columns of their products, so no second pass is needed.
        covariance = centred(covariance, seen)
    variance = np.diag(covariance)
    spread = np.sqrt(np.where(variance > _ROUNDING * np.diag(gram), variance, np.nan))
    return np.round(1 - condensed(covariance / np.outer(spread, spread)), 10)


def _euclidean_distances(grams: Array) -> Array:
    first, second = pair_objects(grams.shape[-1])
    lengths = np.diagonal(grams, axis1=1, axis2=2)
    total = lengths[:, first] + lengths[:, second]
    squared = total - 2 * grams[:, first, second]
    return np.sqrt(np.where(squared > _ROUNDING * total, squared, 0))
