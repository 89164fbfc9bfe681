"""Allowing for skew before a test that flips signs."""

import numpy as np

from brainlayers.core.arrays import Array

# About how far out in the normal tail the points of a barely significant cluster lie (1%).
_Z = 2.33


def less_skew_bias(effects: Array) -> Array:
    """subjects × … `effects`, lowered by as much as a long lower tail inflates their t (Johnson 1978).

    Cross-validated scores from few channels have such a tail under the null, and a sample that happens to
    miss it has a high mean and a small spread. The skew is pooled over all points; an upper tail is left be.
    """
    n = len(effects)
    deviations = effects - effects.mean(axis=0)
    variance = np.mean(deviations**2) * n / (n - 1)
    if not variance > 0:
        return effects
    third_moment = np.mean(deviations**3) * n**2 / ((n - 1) * (n - 2))
    return effects + min(third_moment, 0) / variance * (2 * _Z**2 + 1) / (6 * n)
