"""Time courses: their onsets and peaks, which comes first, and the samples that they share."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing


def peak_samples(curves: Array, times: Array) -> Array:
    """Where each of … × times `curves` is highest from time 0 on: the middle one of tied samples."""
    eligible = np.where(after_event(times), curves, -np.inf)
    ties_so_far = np.cumsum(eligible >= eligible.max(axis=-1, keepdims=True) - 1e-9, axis=-1)
    return np.argmax(2 * ties_so_far >= ties_so_far[..., -1:], axis=-1)


def after_event(times: Array) -> Array:
    """The samples from time 0 on, or all of them if the epoch ends before it."""
    return (times > -1e-9) | (times[-1] <= -1e-9)


def onset_times(curves: Array, times: Array) -> Array:
    """When each of … × times `curves`, chance subtracted, rises to half its peak. Interpolated.

    Of several crossings it takes the one that best parts the samples below half the peak from those above,
    so that neither a brief early spike nor a brief dip moves it.
    """
    peaks = peak_samples(curves, times)[..., None]
    excess = curves - np.take_along_axis(curves, peaks, -1) / 2
    excess_before = np.cumsum(excess, axis=-1) - excess
    first = np.argmin(np.where(np.arange(len(times)) <= peaks, excess_before, np.inf), axis=-1, keepdims=True)
    previous = np.maximum(first - 1, 0)
    above, below = np.take_along_axis(excess, first, -1), np.take_along_axis(excess, previous, -1)
    share = np.clip(above / np.maximum(above - below, 1e-12), 0, 1)
    return (times[first] - share * (times[first] - times[previous]))[..., 0]


def order_p(first: Array, second: Array, resolution: float) -> float:
    """The two-sided p-value that two latencies differ, from paired bootstrap draws of each.

    A difference within `resolution`, the time between samples, is no evidence of either order.
    """
    gaps = second - first
    against = min(np.sum(gaps <= resolution * 1.001), np.sum(gaps >= -resolution * 1.001))
    return min(1.0, float(2 * (against + 1) / (len(gaps) + 1)))


def shared_times(grids: Mapping[str, Array], study: str | None) -> Array:
    """The samples, in seconds, that all subjects' `grids` have. None of them may have more in between."""
    common = reduce(np.intersect1d, grids.values())
    # Grids of any two rates meet at time 0.
    if len(common) >= min(2, max(map(len, grids.values()))) and all(
        np.sum((g >= common[0]) & (g <= common[-1])) == len(common) for g in grids.values()
    ):
        return common
    kinds = {f"every {1000 * sample_spacing(g):.4g} ms from {g[0]:g} s": name for name, g in grids.items()}
    raise InputError(
        f"The subjects of {study} have different time samples: "
        f"{listing(f'{kind} in {subject}' for kind, subject in kinds.items())}. Resample their epochs to "
        "one rate and window."
    )


def sample_spacing(times: Array) -> float:
    return float(np.ptp(times) / max(len(times) - 1, 1))
