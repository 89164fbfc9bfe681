"""The scorecard's fit, for each subject.

Along the last axis of every array, entry 0 is the data and the rest are bootstrap samples of objects.
A subject who lacks an ROI is NaN there.
"""

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.scoring import mean_of, mean_of_others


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
