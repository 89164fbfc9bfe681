"""Removing slow drift from a run's trials, so that images shown close together do not look alike."""

from itertools import pairwise

import numpy as np
from scipy.fft import dct, idct

from brainlayers.core.arrays import Array

# Trends can recur in every run, and so add up although no single run shows them. These always go.
_SLOWEST_TERMS = 4
_TRIALS_PER_TERM = 8


def without_drift(trials: Array) -> Array:
    """One run's trials × …, in the order of recording, less their mean and whatever is slow about them.

    Responses to images in random order are equally strong at every frequency over the trials, and drift is
    strongest at the low ones. So each half-octave is scaled down by as much as its power exceeds that of the
    fastest octave (Wiener's filter). Data without drift hardly change.
    """
    terms = dct(trials, axis=0, norm="ortho")
    first, fast = int(np.clip(len(terms) // _TRIALS_PER_TERM, 1, _SLOWEST_TERMS)), len(terms) // 2
    terms[:first] = 0
    if fast > first:
        floor = np.mean(np.square(terms[fast:], dtype=float), axis=0)
        edges = np.geomspace(first, fast, 2 + int(2 * np.log2(fast / first)))
        for start, stop in pairwise(np.unique(edges.round().astype(int))):
            power = np.mean(np.square(terms[start:stop], dtype=float), axis=0)
            terms[start:stop] *= np.divide(floor, power, out=np.ones_like(power), where=power > floor)
    return np.asarray(idct(terms, axis=0, norm="ortho"))
