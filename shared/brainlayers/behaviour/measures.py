"""What one subject's trials say. Evidence is signed, with 0 midway. A measure without the data is NaN."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from brainlayers.core.arrays import Array

# A weak prior on the log odds at the strongest evidence keeps a faultless subject's slope finite.
_PRIOR_SD = 20.0


def fit_psychometric(evidence: Array, choice: Array) -> tuple[float, float]:
    """The slope and intercept of the log odds of choosing 1, against the evidence."""
    if len(np.unique(choice)) < 2 or len(np.unique(evidence)) < 2:
        return np.nan, np.nan
    reach = np.abs(evidence).max()
    model = LogisticRegression(C=_PRIOR_SD**2, solver="newton-cholesky", tol=1e-8)
    model.fit(evidence[:, None] / reach, choice)
    return model.coef_.item() / reach, model.intercept_.item()


def slowing(evidence: Array, response_time: Array) -> float:
    """Mean response time at the weaker half of the levels of evidence, minus that at the stronger half."""
    levels = np.unique(np.abs(evidence))
    if len(levels) < 2:
        return np.nan
    weak = np.abs(evidence) < levels[len(levels) // 2]
    return response_time[weak].mean() - response_time[~weak].mean()


def categorical_pull(evidence: Array, report: Array) -> float:
    """The share of reports that lie beyond an ambiguous stimulus towards its category, minus one half.

    Linear perception gives 0. Unlike a regression, this is not fooled by the ends of a bounded scale, and
    weighing both categories equally cancels a bias towards one.
    """
    ambiguous = np.abs(evidence) < np.abs(evidence).max()
    outward = np.sign(report - evidence) * np.sign(evidence) / 2
    sides = [outward[ambiguous & side] for side in (evidence < 0, evidence > 0)]
    return float(np.mean([side.mean() for side in sides])) if all(map(len, sides)) else np.nan


def ambiguity_effect(ambiguity: Array, distance: Array, same: Array) -> float:
    """The change in the share of `same` answers per unit of ambiguity, among pairs equally far apart."""
    _, stratum = np.unique(distance, return_inverse=True)
    centred = ambiguity - (np.bincount(stratum, ambiguity) / np.bincount(stratum))[stratum]
    return np.nan if np.allclose(centred, 0) else float(centred @ same / (centred @ centred))
