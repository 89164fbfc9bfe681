"""How a neural code unfolds: whether it lasts or is replaced, and whether it is graded or categorical."""

import numpy as np

from brainlayers.core.arrays import Array


def squareness(matrix: Array, chance: float) -> float:
    """1 for a square generalization matrix (one lasting code), 0 for a diagonal one (a chain of codes).

    It is the score between distant times as a share of the score at those times, both less `chance`, over
    the times that reach half the peak. It is negative where a code reverses, and NaN without two such times.
    """
    effects = np.diag(matrix) - chance
    across, within = distant_scores(matrix - chance, (effects >= effects.max() / 2) & (effects > 0))
    return float(across / within)


def distant_scores(effects: Array, decodable: Array) -> Array:
    """… × 2: the mean of … × times × times `effects` between distant times, and on the diagonal there.

    Two `decodable` times are distant if they are at least half as far apart as the first and the last.
    """
    times = np.flatnonzero(decodable)
    if len(times) < 2:
        return np.full((*effects.shape[:-2], 2), np.nan)
    train, test = times[np.argwhere(np.abs(times[:, None] - times) >= np.ptp(times) / 2).T]
    return np.stack([effects[..., train, test].mean(axis=-1), effects[..., test, test].mean(axis=-1)], -1)


def linear_and_categorical(predictions: Array, evidence: Array, category: Array, fold_of: Array) -> Array:
    """Regress a category decoder's held-out predictions on graded `evidence` and on `category` together.

    `predictions` is trials × times, and `fold_of` gives each trial's test fold. Each fold has its own
    intercept, as it had its own decoder. Returns standardised coefficients, (linear, categorical) × times,
    positive where predictions rise with the evidence for the category.
    """
    design = _standardised(np.column_stack([evidence, category]), fold_of)
    if design[:, 0] @ design[:, 1] < 0:
        design[:, 0] *= -1
    return np.linalg.lstsq(design, _standardised(predictions, fold_of))[0]


def _standardised(columns: Array, fold_of: Array) -> Array:
    centred = columns.astype(float)
    for fold in np.unique(fold_of):
        centred[fold_of == fold] -= centred[fold_of == fold].mean(axis=0)
    spread = centred.std(axis=0)
    return centred / np.where(spread > 1e-12, spread, np.inf)
