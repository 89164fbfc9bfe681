"""Steiger's (1980) test of two correlations that share a variable."""

import numpy as np
from scipy.special import ndtr

from brainlayers.core.arrays import Array


def steiger_p(first: Array, second: Array, between: Array, n: float) -> Array:
    """Two-sided p that a variable correlates equally with two others, which correlate by `between`.

    It takes the `n` observations to be independent. An RDM's entries are not, so there it is too liberal.
    """
    first, second = np.clip([first, second], -1 + 1e-12, 1 - 1e-12)
    shared = ((first + second) / 2) ** 2
    covariance = (between * (1 - 2 * shared) - shared * (1 - 2 * shared - between**2) / 2) / (1 - shared) ** 2
    variance = np.maximum(2 - 2 * covariance, 1e-12) / (n - 3 if n > 3 else np.nan)
    return 2 * ndtr(-np.abs(np.arctanh(first) - np.arctanh(second)) / np.sqrt(variance))
