"""Removing pulse and breathing (RETROICOR; Glover et al. 2000), and the flicker of tSENSE."""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import maximum_filter1d

from brainlayers.core.arrays import Array
from brainlayers.numerics.glm.design import polynomials, project_out

PERIODS = {"cardiac": (0.35, 1.7), "respiratory": (1.5, 10.0)}
"""The shortest and the longest plausible cycle of each trace, in seconds."""
_HARMONICS = (1, 2)
_NOTCH_DEGREE = 2


def find_cycles(trace: Array, frequency: float, kind: str) -> Array:
    """The seconds, from the first sample, of each heartbeat or full breath in a trace sampled at Hz."""
    shortest, longest = (round(seconds * frequency) for seconds in PERIODS[kind])
    wave = _band(trace, shortest / 8, longest / 2)
    # A pulse has strong harmonics, which mislead a spectrum but not an autocorrelation.
    length = next_fast_len(2 * len(wave), real=True)
    autocorrelation = irfft(np.abs(rfft(wave, length)) ** 2, length)
    period = shortest + int(np.argmax(autocorrelation[shortest : longest + 1]))
    wave = _band(trace, period / 12, period / 2)
    tops = (wave == maximum_filter1d(wave, 2 * round(0.55 * period) + 1)) & (wave > 0.1 * wave.std())
    return (np.flatnonzero(tops[1:-1]) + 1) / frequency


def cycles_per_minute(cycles: Array) -> float:
    return float(60 / np.diff(cycles).mean())


def cardiac_phase(beats: Array, times: Array) -> Array:
    """Radians, which gain a full turn from each beat to the next, at `times` of any shape."""
    usual = np.median(np.diff(beats))
    beats = np.r_[beats[0] - usual, beats, beats[-1] + usual]
    return 2 * np.pi * np.interp(times, beats, np.arange(len(beats)))


def respiratory_phase(trace: Array, frequency: float, times: Array) -> Array:
    """Radians: the rank of the breath's depth from 0 to π, positive while breathing in."""
    depth = _smooth(trace, 0.15 * frequency)
    samples = np.arange(len(trace)) / frequency
    rank = np.searchsorted(np.sort(depth), np.interp(times, samples, depth)) / len(depth)
    return np.copysign(np.pi * rank, np.interp(times, samples, np.gradient(depth)))


def retroicor(series: Array, phases: Array, drift: Array) -> Array:
    """`series` (time × voxels) without a Fourier series in each of `phases` (traces × time)."""
    waves = [wave(harmonic * phases) for harmonic in _HARMONICS for wave in (np.cos, np.sin)]
    return _without(np.vstack(waves).T, series, drift)


def notch(series: Array, drift: Array) -> Array:
    """`series` (time × voxels) without what alternates from volume to volume, at a slowly changing size."""
    flicker = (-1.0) ** np.arange(len(series))[:, None] * polynomials(len(series), _NOTCH_DEGREE)
    return _without(flicker, series, drift)


def _without(regressors: Array, series: Array, drift: Array) -> Array:
    """The orthonormal `drift`, which includes the mean, stays in the series and does not sway the fit."""
    regressors = project_out(drift, regressors)
    weights = np.linalg.pinv(regressors, rtol=1e-6).astype(series.dtype) @ (series - series[0])
    return series - regressors.astype(series.dtype) @ weights


def _band(trace: Array, fast: float, slow: float) -> Array:
    return _smooth(trace, fast) - _smooth(trace, slow)


def _smooth(trace: Array, width: float) -> Array:
    """SciPy's Gaussian filter by Fourier transform, since `width` may be thousands of samples."""
    reach = int(4 * width + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    # Without its offset, a flat trace stays exactly flat.
    padded = np.pad(trace - trace[0], reach, mode="symmetric")
    length = next_fast_len(len(padded), real=True)
    smooth = irfft(rfft(padded, length) * rfft(kernel / kernel.sum(), length), length)
    return trace[0] + smooth[2 * reach : len(padded)]
