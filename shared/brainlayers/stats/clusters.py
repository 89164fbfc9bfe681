"""The group cluster-mass test of Maris and Oostenveld (2007), by flipping the signs of subjects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from scipy.special import stdtrit

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.stats.threads import in_threads

# With fewer, not even the most extreme of the 2ⁿ patterns of signs has p below 0.05.
MIN_SUBJECTS = 5
_BLOCK_VALUES = 8_000_000


@dataclass(frozen=True)
class MaxTest:
    """A statistic at each point, and the distribution of its maximum over the points under the null."""

    observed: Array
    null: Array
    """One value for each permutation, the first being the data as they are."""


def cluster_test(effects: Array, n_permutations: int = 10_000, seed: int = 0) -> Array:
    """Where is the mean of subjects × times [× times] `effects` above zero? Returns a p-value per point.

    Clusters are neighbouring points with one-sided p < 0.05 by a t-test, and their mass is the sum of t.
    Each point gets its cluster's p-value, or 1 outside clusters. The test is exact if there are no more
    patterns of signs than `n_permutations`. With fewer than 5 subjects there is no test, and all is NaN.
    """
    effects = np.asarray(effects, float)
    if effects.ndim not in (2, 3) or not np.isfinite(effects).all():
        raise InputError(
            f"The effects have shape {effects.shape}, but should be subjects × times [× times], without NaN."
        )
    if len(effects) < MIN_SUBJECTS:
        return np.full(effects.shape[1:], np.nan)
    return step_down([cluster_masses(effects, sign_flips(len(effects), n_permutations, seed))])[0]


def sign_flips(n_subjects: int, n_permutations: int, seed: int) -> Array:
    """permutations × subjects of ±1: all patterns if they are few enough. The first flips no one."""
    if 2**n_subjects <= n_permutations:
        flipped = (np.arange(2**n_subjects)[:, None] >> np.arange(n_subjects)) & 1
    else:
        flipped = np.random.default_rng(seed).integers(2, size=(n_permutations, n_subjects))
        flipped[0] = 0
    return (1 - 2 * flipped).astype(np.float32)


def cluster_masses(effects: Array, flips: Array) -> MaxTest:
    """The mass of each point's cluster (0 outside clusters), and the largest mass under each of `flips`."""
    n = len(effects)
    # Flips leave the sum of squares as it is, so t rises with the sum of the effects scaled to unit length.
    length = np.linalg.norm(effects, axis=0)
    unit = (effects / np.where(length > 0, length, 1)).reshape(n, -1, effects.shape[-1]).astype(np.float32)
    t = stdtrit(n - 1, 0.95)
    threshold = t * np.sqrt(n / (n - 1 + t**2))
    # A border of zeros spares the search its bounds checks.
    bordered = np.pad(unit, [(0, 0), (1, 1), (1, 1)])
    points, width = bordered.reshape(n, -1), bordered.shape[2]

    def largest(block: Array) -> Array:
        return _fill_clusters(block @ points, width, threshold, n)

    size = max(1, _BLOCK_VALUES // points.shape[1])
    null = np.concatenate(in_threads(largest, [flips[i : i + size] for i in range(0, len(flips), size)]))
    filled = points.sum(axis=0, keepdims=True)
    _fill_clusters(filled, width, threshold, n)
    masses = np.where(unit.sum(axis=0) > threshold, -filled.reshape(-1, width)[1:-1, 1:-1], 0)
    null[(flips > 0).all(axis=1)] = masses.max()
    return MaxTest(masses.reshape(effects.shape[1:]), null)


def step_down(tests: Sequence[MaxTest]) -> list[Array]:
    """Each test's p-value per point, corrected over points and tests (Westfall and Young 1993).

    The tests share their permutations. The strongest is held against the maximum of all, the next against
    the maximum of the rest, and so on. Unlike Holm's method, this can pass many tests with few subjects.
    """
    order = sorted(range(len(tests)), key=lambda number: -tests[number].observed.max())
    p_values, floor = {}, 0.0
    for place, number in enumerate(order):
        null = np.sort(np.max([tests[rest].null for rest in order[place:]], axis=0))
        observed = tests[number].observed
        # Permutations that equal the data up to rounding count against them.
        p = (len(null) - np.searchsorted(null, observed - 1e-5 * np.abs(observed))) / len(null)
        p_values[number] = np.maximum(p, floor)
        floor = p_values[number].min()
    return [p_values[number] for number in range(len(tests))]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fill_clusters(sums: Array, width: int, threshold: float, n: int) -> Array:
    """The largest cluster mass in each flattened image of `sums`. Clusters are overwritten with −mass."""
    largest = np.zeros(len(sums))
    queue = np.empty(sums.shape[1], np.int32)
    for row in range(len(sums)):
        image = sums[row]
        for seed in range(len(image)):
            if image[seed] <= threshold:
                continue
            mass = _t_value(image[seed], n)
            image[seed], queue[0], done, found = 0, seed, 0, 1
            while done < found:
                point = queue[done]
                done += 1
                for neighbour in (point - 1, point + 1, point - width, point + width):
                    if image[neighbour] > threshold:
                        mass += _t_value(image[neighbour], n)
                        image[neighbour], queue[found] = 0, neighbour
                        found += 1
            for member in range(found):
                image[queue[member]] = -mass
            largest[row] = max(largest[row], mass)
    return largest


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _t_value(unit_sum: float, n: int) -> float:
    # The floor keeps t finite where all subjects have the same score, as at an AUC of 1.
    return unit_sum * np.sqrt((n - 1) / max(n - unit_sum**2, 1e-4 * n))
