"""Split-half reliability."""

import numpy as np

from brainlayers.core.arrays import Array


def reliability(halves: Array) -> Array:
    """Each unit's Pearson correlation between 2 × stimuli × units; NaN if a half is constant."""
    first, second = halves - halves.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (first * second).sum(axis=0) / np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))


def run_baselines(shown: Array) -> Array:
    """stimuli × patterns, orthonormal: the differences that noise in the runs' baselines can make.

    `shown` is runs × stimuli. Stimuli that share their runs share that noise, so it must not pass for
    reliability. Where there are more patterns than half the stimuli, these are the strongest.
    """
    patterns, sizes, _ = np.linalg.svd(shown.T - shown.mean(axis=1), full_matrices=False)
    return patterns[:, sizes > 1e-6][:, : (shown.shape[1] - 1) // 2]
