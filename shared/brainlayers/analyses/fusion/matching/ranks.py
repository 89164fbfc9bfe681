"""RDMs as vectors whose products are correlations."""

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.scoring import standard_ranks


def unit_ranks(rdms: Array) -> Array:
    """… × pairs of centred ranks with length 1, whose products are Spearman's r. A missing pair is 0."""
    ranks = np.empty(rdms.shape, np.float32)
    # One RDM, or one subject's, at a time: ranking takes several times the memory of its input.
    for number, own in enumerate(rdms):
        ranks[number] = unit_length(np.nan_to_num(standard_ranks(np.ascontiguousarray(own))))
    return ranks


def unit_length(rows: Array) -> Array:
    """A row that is nothing but rounding error becomes 0."""
    lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows / np.where(lengths > 1e-4, lengths, np.inf)
