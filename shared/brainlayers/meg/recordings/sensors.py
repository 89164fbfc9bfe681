"""Judging sensors by their signals: which are bad, and how many are independent."""

import numpy as np

from brainlayers.core.arrays import Array

_FLAT, _NOISY = 1e-3, 10.0
_ALONE, _DENSE = 0.3, 0.8
_WINDOW_SECONDS, _OUTLIER_Z, _OUTLIER_WINDOWS = 5.0, 7.0, 5
_ENOUGH_SAMPLES = 20_000


def odd_channels(data: Array, rows: Array) -> Array:
    """Which `rows` of channels × samples, of one type, are flat, far noisier than the rest, or unlike all.

    The last is judged only in an array so dense that a typical channel closely follows another.
    """
    # Differences shed drift and offsets, and their median sheds blinks and jumps.
    stride = max(1, data.shape[1] // _ENOUGH_SAMPLES)
    steps = np.array([data[row, 1::stride] - data[row, :-1:stride] for row in rows])
    size = np.array([np.partition(np.abs(own), len(own) // 2)[len(own) // 2] for own in steps])
    alive = size > 0
    if not alive.any():
        return ~alive
    typical = np.median(size[alive])
    usual = alive & (size > _FLAT * typical) & (size < _NOISY * typical)
    if usual.sum() > 2:
        likeness = np.abs(np.corrcoef(steps[usual]) - np.eye(usual.sum())).max(axis=1)
        usual[usual] = (likeness > _ALONE) | (np.median(likeness) < _DENSE)
    return ~usual


def unexplained_channels(data: Array, rows: Array, basis: Array, scale: Array, rate: float) -> Array:
    """Which `rows` of channels × samples record something that no magnetic field could cause.

    `basis` is rows × fields, and `scale`, rows × 1, brings them to one unit. This is the rule of MNE's
    `find_bad_channels_maxwell`, but with one fit for all windows instead of one each.
    """
    n_windows = max(1, int(data.shape[1] / rate / _WINDOW_SECONDS))
    windows = np.split(data[:, : data.shape[1] // n_windows * n_windows], n_windows, axis=1)
    basis = scale * basis / np.linalg.norm(scale * basis, axis=0)
    good = np.ones(len(rows), bool)
    while True:
        fields = np.linalg.qr(basis[good]).Q
        to_residual = (np.eye(len(fields)) - fields @ fields.T) * scale[good].T
        swing = np.column_stack([np.ptp(to_residual @ window[rows[good]], axis=1) for window in windows])
        z = (swing - swing.mean(axis=0)) / swing.std(axis=0).clip(np.finfo(float).tiny)
        repeatedly = np.sort(z, axis=1)[:, -min(_OUTLIER_WINDOWS, n_windows)]
        if repeatedly.max() < _OUTLIER_Z:
            return ~good
        good[np.flatnonzero(good)[repeatedly.argmax()]] = False


def sensor_rank(epochs: Array) -> int:
    """The number of independent signals in trials × sensors × times, whatever each sensor's unit."""
    step = max(1, epochs[:, 0].size // _ENOUGH_SAMPLES)
    samples = np.hstack(list(epochs[::step]), dtype=float)
    gram = samples @ samples.T
    length = np.sqrt(np.diag(gram)) + 1e-150
    power = np.linalg.eigvalsh(gram / np.outer(length, length))
    # Rounding to float32 leaves about 1e-15 of the largest power in the empty directions.
    return int((power > 1e-12 * power[-1]).sum())
