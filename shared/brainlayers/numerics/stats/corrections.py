"""Correcting p-values for their number."""

import numpy as np
from numpy.typing import ArrayLike

from brainlayers.core.arrays import Array


def holm(p: ArrayLike) -> Array:
    """Holm's step-down adjustment of a family of p-values, of any shape.

    It bounds the chance of any false positive, however the tests depend on each other. A NaN is a test that
    was not made: it is not counted, and stays NaN.
    """
    adjusted = np.array(p, dtype=float, order="C")
    flat = adjusted.reshape(-1)
    n_tests = np.count_nonzero(~np.isnan(flat))
    ascending = np.argsort(flat)[:n_tests]
    flat[ascending] = np.minimum(np.maximum.accumulate(flat[ascending] * np.arange(n_tests, 0, -1)), 1)
    return adjusted
