"""How far each training object moves a held-out score, without refitting.

A second copy of a training pair moves a ridge's weights by (XᵀX + λ)⁻¹ x times the pair's residual. The score
then moves by its gradient times that, so one more solve a fold gives the influence of every pair.
"""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from brainlayers.core.arrays import Array
from brainlayers.rsa.rdms import pair_objects


def correlation_gradient(predicted: Array, observed: Array) -> Array:
    """targets × pairs: the slope of each target's Pearson's r in each prediction. NaN cells do not count."""
    known = np.isfinite(observed)
    both = np.where(known, [predicted, observed], 0).astype(float)
    both -= known * both.sum(axis=2, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    lengths = np.linalg.norm(both, axis=2, keepdims=True)
    lengths[lengths < 1e-9] = np.inf
    x, y = both / lengths
    return (y - np.sum(x * y, axis=1, keepdims=True) * x) / lengths[0]


def training_influence(residuals: Array, leverage: Array, training: Array) -> Array:
    """targets × objects, zero for those not in `training`.

    `residuals` and `leverage` are targets × all pairs, each up to a constant: what the fit leaves of the
    targets, and how far the score rises with each pair's target.
    """
    first, second = pair_objects(len(training))
    used = (training[first] & training[second]).astype(np.float32)
    shares = used / used.sum()
    by_pair = (residuals - (residuals @ shares)[:, None]) * (leverage - (leverage @ shares)[:, None]) * used
    by_object = (pair_members(len(training)) @ by_pair.T).T
    # The penalty grows with the data, so a copy of every object would change nothing.
    return (training * (by_object - by_object.sum(axis=1, keepdims=True) / training.sum())).astype(np.float32)


@lru_cache(maxsize=8)
def pair_members(n_objects: int) -> csr_array:
    """objects × pairs: 1 where the object is in the pair."""
    objects = np.concatenate(pair_objects(n_objects))
    pairs = np.arange(len(objects)) % (len(objects) // 2)
    return csr_array((np.ones(len(objects), np.float32), (objects, pairs)))
