"""What one subject's trials say. Evidence is signed, with 0 midway. A measure without the data is NaN."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from brainlayers.core.arrays import Array

# A weak prior on the log odds at the strongest evidence keeps a faultless subject's slope finite.
_PRIOR_SD = 20.0
# The share of trials on which a subject guesses has a Beta(1, 20) prior, whose mean is 5%.
_LAPSE_PRIOR, _MOST_LAPSES = 20, 0.5


def fit_with_lapses(evidence: Array, choice: Array) -> tuple[float, float, float]:
    """The slope, the intercept, and the share of trials on which the subject guesses.

    Without that share, a few errors at strong evidence flatten the whole curve (Wichmann and Hill 2001).
    """
    if len(np.unique(choice)) < 2 or len(np.unique(evidence)) < 2:
        return np.nan, np.nan, np.nan
    reach = np.abs(evidence).max()
    # Signed towards the answer given.
    design = np.stack([evidence / reach, np.ones(len(evidence))], axis=1) * (2.0 * choice - 1)[:, None]

    def cost(values: Array) -> tuple[float, Array]:
        slope, lapse = values[0], values[2]
        attending = expit(design @ values[:2])
        likelihood = lapse / 2 + (1 - lapse) * attending
        prior = slope**2 / (2 * _PRIOR_SD**2) - (_LAPSE_PRIOR - 1) * np.log1p(-lapse)
        of_prior = np.array([slope / _PRIOR_SD**2, 0, (_LAPSE_PRIOR - 1) / (1 - lapse)])
        of_curve = ((1 - lapse) * attending * (1 - attending) / likelihood) @ design
        of_lapse = np.sum((0.5 - attending) / likelihood)
        return prior - np.log(likelihood).sum(), of_prior - np.r_[of_curve, of_lapse]

    bounds = [(None, None), (None, None), (1e-9, _MOST_LAPSES)]
    slope, intercept, lapse = minimize(cost, [0, 0, 0.02], jac=True, bounds=bounds, tol=1e-12).x
    return slope / reach, intercept, lapse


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
