"""MNE's default zero-phase FIR filter, several times faster than `raw.filter`."""

from itertools import pairwise, product

import mne
import numpy as np
from scipy import fft

from brainlayers.core.arrays import Array
from brainlayers.runtime.threads import in_threads

_CHANNELS_AT_ONCE = 8


def filter_band(data: Array, rate: float, joins: Array, high_pass: float | None, low_pass: float) -> None:
    """Filter channels × samples in place, each stretch between `joins` (s from the start) on its own."""
    taps = mne.filter.create_filter(None, rate, high_pass, low_pass if low_pass < rate / 2 else None)
    reach = len(taps) // 2
    edges = np.unique([0, *np.round(joins * rate).astype(int).clip(0, data.shape[1]), data.shape[1]])

    def convolve(block: Array) -> None:
        padded = np.pad(block, [(0, 0), (reach, reach)], "reflect", reflect_type="odd")
        size = fft.next_fast_len(padded.shape[1], real=True)
        spectrum = fft.rfft(padded, size) * fft.rfft(taps, size)
        block[:] = fft.irfft(spectrum, size)[:, 2 * reach : padded.shape[1]]

    blocks = product(range(0, len(data), _CHANNELS_AT_ONCE), pairwise(edges))
    in_threads(convolve, [data[row : row + _CHANNELS_AT_ONCE, slice(*span)] for row, span in blocks])
