"""Linear centred kernel alignment (CKA) between layers and ROIs, from their Gram matrices over objects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.matching.brain import Region
from brainlayers.matching.layer_fits import LayerFit
from brainlayers.matching.patterns import object_means
from brainlayers.numerics.gram import centred, u_centred
from brainlayers.numerics.rdms.distances import MIN_OBJECTS_U_CENTRED

CKA_COLUMNS = ["cka", "cka_biased"]
_ROUNDING = 1e-12


def cka_table(regions: Sequence[Region], fits: Sequence[LayerFit], n_objects: int) -> pd.DataFrame:
    """A row for each layer and each subject of the ROIs that have patterns, over that subject's objects."""
    rows = []
    for region in (region for region in regions if region.patterns):
        for subject, pool in zip(region.subjects, region.patterns, strict=True):
            patterns = object_means(pool, n_objects).astype(float)
            seen = np.isfinite(patterns).all(axis=1)
            patterns = patterns[seen] - patterns[seen].mean(axis=0)
            gram = patterns @ patterns.T
            rows += [
                (region.name, fit.model, fit.layer, subject, *linear_cka(fit.gram[np.ix_(seen, seen)], gram))
                for fit in fits
            ]
    table = pd.DataFrame(rows, columns=["roi", "model", "layer", "subject", *CKA_COLUMNS])
    return table.astype(dict.fromkeys(CKA_COLUMNS, float))


def linear_cka(first: Array, second: Array) -> tuple[float, float]:
    """The debiased and the biased CKA of two n × n Gram matrices; NaN where one has nothing left to align.

    The debiased one leaves out each object's product with itself, which makes any two wide layers alike.
    """
    debiased = np.nan
    if len(first) >= MIN_OBJECTS_U_CENTRED:
        debiased = _cosine(u_centred(first), u_centred(second), first, second)
    return debiased, _cosine(centred(first), centred(second), first, second)


def _cosine(first: Array, second: Array, *before_centring: Array) -> float:
    lengths = np.linalg.norm([first, second], axis=(1, 2))
    if (lengths <= _ROUNDING * np.linalg.norm(before_centring, axis=(1, 2))).any():
        return np.nan
    return float(np.sum(first * second) / lengths.prod())
