"""When a match peaks and when it sets in. Each result is a value, and its 95% interval's ends."""

import numpy as np

from brainlayers.analyses.fusion.matching.courses import Course
from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.latency import after_event, onset_times, peak_samples
from brainlayers.numerics.stats.significance import ALPHA

# Fewer times than this do not show how a curve rises.
MIN_TIMES_ONSET = 5
_TAILS = (ALPHA / 2, 1 - ALPHA / 2)


def peak_score(course: Course, times: Array) -> Array:
    """The highest mean after the stimulus.

    Picking the highest of many noisy values makes it too high, so the interval's lower end allows for the
    largest error at any time.
    """
    after = after_event(times)
    peak, errors = course.mean[after].max(), (course.draws - course.draws.mean(axis=0))[:, after]
    high = course.band[1, after].max()
    low = np.minimum(peak - np.quantile(errors.max(axis=1), _TAILS[1]), course.band[0, after].max())
    return np.array([peak, low, high])


def peak_time(course: Course, times: Array, within: Course | None = None) -> Array:
    """When `course` is highest after the stimulus, among the times when any `within` is strong."""
    curves = _curves(course) if within is None else _where_strong(_curves(course), _curves(within), times)
    return _with_interval(times[peak_samples(curves, times)], course, times)


def onset_time(course: Course, times: Array) -> Array:
    """When the mean rises to half its peak. NaN unless the times begin before that."""
    mean = course.mean
    if len(times) < MIN_TIMES_ONSET or not mean[0] < mean[after_event(times)].max() / 2:
        return np.full(3, np.nan)
    return _with_interval(onset_times(_curves(course), times), course, times)


def subject_peaks(course: Course, times: Array, within: Course) -> Array:
    """subjects × (1 + samples of objects): `peak_time` of each subject alone."""
    own, whole = (np.moveaxis(each.samples, 0, -1) for each in (course, within))
    return times[peak_samples(_where_strong(own, whole, times), times)]


def _where_strong(distinct: Array, whole: Array, times: Array) -> Array:
    """… × times `distinct`, or −∞ while the `whole` match is below half its own peak.

    A distinct part is weak, and on its own would often peak in noise, long after any response.
    """
    highest = whole[..., after_event(times)].max(axis=-1, keepdims=True)
    return np.where(whole >= np.minimum(highest, highest / 2), distinct, -np.inf)


def _curves(course: Course) -> Array:
    return np.vstack([course.mean, course.draws])


def _with_interval(found: Array, course: Course, times: Array) -> Array:
    """From the data's latency and then the draws'. The ends move out by half a sample, within the epoch."""
    if np.isnan(course.band).any():
        return np.array([found[0], np.nan, np.nan])
    low, high = np.quantile(found[1:], _TAILS)
    numbers = np.arange(len(times))
    ends = np.interp([min(low, found[0]), max(high, found[0])], times, numbers) + np.array([-0.5, 0.5])
    return np.array([found[0], *np.interp(ends, numbers, times)])
