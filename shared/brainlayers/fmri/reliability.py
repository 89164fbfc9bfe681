"""Split-half reliability."""

import numpy as np

from brainlayers.core.arrays import Array


def reliability(halves: Array) -> Array:
    """Each unit's Pearson correlation between 2 × stimuli × units; NaN if a half is constant."""
    first, second = halves - halves.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (first * second).sum(axis=0) / np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
