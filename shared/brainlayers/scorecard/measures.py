"""The scorecard's measures, for each subject.

Along the last axis of every array, entry 0 is the data and the rest are bootstrap samples of objects.
A subject who lacks an ROI is NaN there.
"""

from itertools import combinations

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.rsa.scoring import mean_of, mean_of_others


def fit_share(scores: Array, ceilings: Array) -> Array:
    """subjects × samples: the best layer's score as a share of the ceiling, averaged over ROIs.

    `scores` is ROIs × layers × subjects × samples, and `ceilings` ROIs × samples. The other subjects choose
    each one's layer, so that a model does not gain from noise by having many layers.
    """
    shares = np.full((len(scores), *scores.shape[2:]), np.nan)
    for share, roi, ceiling in zip(shares, scores, ceilings, strict=True):
        subjects = np.flatnonzero(np.isfinite(roi[0, :, 0]))
        chosen = mean_of_others(roi[:, subjects, 0].T).argmax(axis=1)
        share[subjects] = roi[chosen, subjects] / ceiling
    return mean_of(shares)


def best_depths(scores: Array, depths: Array) -> Array:
    """ROIs × subjects × samples: the depth of the best layer in ROIs × layers × subjects × samples."""
    return np.where(np.isnan(scores[:, 0]), np.nan, depths[scores.argmax(axis=1)])


def order_agreement(values: Array, levels: Array) -> Array:
    """subjects × samples: whether items × subjects × samples `values` rise with the items' `levels`.

    Two items count 1 in the order of their levels, −1 in the reverse, and 0 in a tie. Each two levels weigh
    the same, however many items they hold; with one item a level, this is Kendall's tau-a.
    """
    groups = [values[levels == level] for level in np.unique(levels)]
    signs = (
        np.sign(late[:, None] - early).reshape(-1, *values.shape[1:])
        for early, late in combinations(groups, 2)
    )
    return mean_of(np.array([mean_of(pairs) for pairs in signs]))
