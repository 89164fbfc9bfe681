"""Ridge and logistic regression for many time samples and targets at once, sharing one Gram matrix."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from brainlayers.core.arrays import Array

_TOLERANCE = 1e-4
_MAX_STEPS = 1000
_LINE_SEARCH_STEPS = 2
# p(1 − p) of a typical training trial. It sets how fast the logistic fit converges, not where. With few
# trials for each sensor, the classes are nearly separable and the fit is surer.
_TYPICAL_CURVATURE, _SEPARABLE_CURVATURE = 0.05, 0.01
_TINY = np.float32(1e-30)


def fit_linear(z: Array, targets: Sequence[Array], alpha: float, c: float) -> tuple[Array, Array]:
    """Fit each target at each time: by logistic regression if it is boolean, and otherwise by ridge.

    Args:
        z: times × trials × sensors, centred over the trials.
        targets: each has a value for each trial.
        alpha, c: the ridge's penalty, and the logistic regression's inverse penalty.

    Returns:
        Weights, times × targets × sensors, and intercepts, times × targets × 1.
    """
    gram, y = z.mT @ z, np.array(targets, float)
    boolean = np.array([target.dtype == bool for target in targets])
    weights = np.empty((len(z), len(y), z.shape[2]))
    intercepts = np.tile(y.mean(axis=1, keepdims=True), (len(z), 1, 1))
    if boolean.any():
        weights[:, boolean], intercepts[:, boolean] = _fit_logistic(z, gram, y[boolean], c)
    if not boolean.all():
        weights[:, ~boolean] = _fit_ridge(z, gram, y[~boolean], alpha)
    return weights, intercepts


def _fit_ridge(z: Array, gram: Array, targets: Array, alpha: float) -> Array:
    """Minimise |y − zw − b|² + alpha |w|².

    `z` is times × trials × sensors and centred, `gram` is zᵀz, and `targets` is targets × trials.
    Returns w, times × targets × sensors; b is the target's mean.
    """
    moments = (targets - targets.mean(axis=1, keepdims=True)) @ z
    factors = (
        linalg.cho_factor(each.T, lower=True, overwrite_a=True, check_finite=False)
        for each in _plus_identity(gram, alpha, float)
    )
    return np.stack(
        [linalg.cho_solve(f, m.T, check_finite=False).T for f, m in zip(factors, moments, strict=True)]
    )


def _fit_logistic(z: Array, gram: Array, targets: Array, c: float) -> tuple[Array, Array]:
    """Minimise Σ log-loss(y, zw + b) + |w|² / 2c, by conjugate gradients preconditioned with `gram`.

    Shapes are as in `_fit_ridge`, with targets of 0 and 1. Returns w and b (times × targets × 1).
    """
    n_times, n_trials, n_sensors = z.shape
    z, y = z.astype(np.float32), targets.astype(np.float32)
    curvature = _TYPICAL_CURVATURE if n_trials > 2 * n_sensors else _SEPARABLE_CURVATURE
    # The second term keeps the inverse within single precision, however weak the penalty.
    ridge = max(1 / (c * curvature), 1e-5 * n_trials * n_sensors)
    inverse = linalg.inv(_plus_identity(gram, ridge, np.float32), check_finite=False, assume_a="pos")

    # The last of each target's coefficients is its intercept, which is not penalised.
    coefficients = np.zeros((n_times, len(y), n_sensors + 1), np.float32)
    penalty = np.append(np.full(n_sensors, 1 / c), 0).astype(np.float32)
    log_odds = np.zeros((n_times, *y.shape), np.float32)
    direction = last_descent = coefficients
    last_size: Array | float = np.inf
    for _ in range(_MAX_STEPS):
        errors = y - sigmoid(log_odds)
        total = errors.sum(axis=-1, keepdims=True)
        downhill = np.concatenate([_times(errors, z), total], axis=-1) - penalty * coefficients
        descent = np.concatenate([_times(downhill[..., :-1], inverse), total / n_trials], axis=-1)
        momentum = np.maximum(_dot(downhill, descent - last_descent) / last_size, 0)  # Polak and Ribière
        direction = descent + momentum * direction
        last_descent, last_size = descent, _dot(downhill, descent) + _TINY

        change = _times(direction[..., :-1], z.mT) + direction[..., -1:]
        pull = penalty * direction
        step = _line_search(y, log_odds, change, _dot(pull, coefficients), _dot(pull, direction))
        coefficients = coefficients + step * direction
        log_odds += step * change
        if np.all(
            step**2 * _dot(change, change) <= _TOLERANCE**2 * log_odds.var(-1)[..., None] * n_trials + 1e-9
        ):
            break
    return coefficients[..., :-1], coefficients[..., -1:]


def sigmoid(log_odds: Array) -> Array:
    # numpy vectorises tanh, which makes this several times faster than scipy's expit.
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def _line_search(
    y: Array, log_odds: Array, change: Array, penalty_slope: Array, penalty_curve: Array
) -> Array:
    """How far to move `log_odds` along `change`: Newton steps, bisecting where they would overshoot."""
    step = low = np.zeros_like(penalty_slope)
    high = np.full_like(step, 1e6)
    squares = change * change
    for _ in range(_LINE_SEARCH_STEPS):
        p = sigmoid(log_odds + step * change)
        slope = _dot(p - y, change) + penalty_slope + step * penalty_curve
        curve = _dot(p * (1 - p), squares) + penalty_curve + _TINY
        low, high = np.where(slope <= 0, step, low), np.where(slope <= 0, high, step)
        newton = step - slope / curve
        step = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
    return step


def _plus_identity(gram: Array, amount: float, dtype: type) -> Array:
    total: Array = gram.astype(dtype)
    np.einsum("tss->ts", total)[:] += amount
    return total


def _times(rows: Array, matrices: Array) -> Array:
    """rows @ matrices. For a few rows, BLAS is faster when given one at a time."""
    return (rows[:, :, None] @ matrices[:, None])[:, :, 0] if rows.shape[1] <= 4 else rows @ matrices


def _dot(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[..., None]
