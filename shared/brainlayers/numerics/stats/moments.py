"""Correlations from sums, which add up over folds, objects and bootstrap samples."""

import numpy as np

from brainlayers.core.arrays import Array


def correlation_of_sums(sums: Array) -> Array:
    """Pearson's r from 6 × … sums of 1, x, y, x², y² and xy, for z-scores x and y. 0 if one is constant."""
    n, x, y, xx, yy, xy = sums
    spread = (n * xx - x * x) * (n * yy - y * y)
    return (n * xy - x * y) / np.sqrt(np.where(spread > 1e-10 * n**4, spread, np.inf))
