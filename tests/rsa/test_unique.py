"""Unique and shared variance against scikit-learn's regressions, and on planted truth."""

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.linear_model import LinearRegression

from benchmarks.calibration.unique_variance import DESIGNS, design_cells
from brainlayers.analyses.rsa.unique_nuisance import Nuisance, nuisance_basis
from brainlayers.analyses.rsa.unique_variance import semipartial_scores, shared_variance
from brainlayers.core.errors import InputError
from brainlayers.matching.settings import check_partial_out
from brainlayers.numerics.rdms.distances import correlation_rdm
from brainlayers.numerics.rdms.scoring import bootstrap_scores, whole
from brainlayers.numerics.stats.bootstrap import object_counts

N = 50
PIXELS, MORE, NOISE, OTHER = np.random.default_rng(0).normal(size=(4, N, 12))
COUNTS = object_counts(N, 200, 0)


def rdm(*parts):
    return correlation_rdm(np.hstack(parts), centre=True)


def r_squared(brain, *predictors):
    x, y = np.column_stack(predictors), rankdata(brain)
    return LinearRegression().fit(x, y).score(x, y)


NUISANCE = [Nuisance(rdm(PIXELS)[None], (PIXELS @ PIXELS.T)[None])]
BRAIN = rdm(PIXELS, MORE, NOISE)


def test_unique_variance_is_the_gain_in_r_squared_on_each_subjects_pairs():
    brain, layer = np.array([BRAIN, rdm(PIXELS, MORE, OTHER)]), rdm(PIXELS, MORE)
    brain[1, ::7] = np.nan
    scores = semipartial_scores(layer[None], NUISANCE, brain, COUNTS, N)
    for own, r in zip(brain, scores.by_subject[0], strict=True):
        pairs = np.flatnonzero(np.isfinite(own))
        observed, ranks = own[pairs], rankdata(layer[pairs])
        basis = nuisance_basis(NUISANCE, pairs, observed[None])
        assert r**2 == pytest.approx(r_squared(observed, basis, ranks) - r_squared(observed, basis), abs=1e-5)
        pixels = rankdata(rdm(PIXELS)[pairs])
        # The further columns take a little more away than the pixels' ranks alone do.
        assert 0.8 < r**2 / (r_squared(observed, pixels, ranks) - r_squared(observed, pixels)) < 1


def test_only_a_layer_with_more_of_the_brain_is_significant():
    layers = np.array([rdm(PIXELS, MORE), rdm(PIXELS, OTHER), np.exp(rdm(PIXELS)), -rdm(MORE)])
    scores = semipartial_scores(layers, NUISANCE, BRAIN[None], COUNTS, N)
    assert (scores.p_above_zero() <= 0.05).tolist() == [True, False, False, False]
    assert scores.mean[2] == 0 > scores.mean[3]


def share(first, second):
    scores = bootstrap_scores([whole(own, np.array([BRAIN, second])) for own in (first, second)], COUNTS)
    values = np.dstack([scores.by_subject, scores.resampled])
    return shared_variance(values[:, :1], values[0, 1], N)


def test_shared_variance_is_commonality_analysis():
    first, second = rdm(PIXELS, MORE), rdm(PIXELS, OTHER)
    one, other, both = (
        r_squared(BRAIN, *map(rankdata, models)) for models in ([first], [second], [first, second])
    )
    found = share(first, second)
    expected = (one + other - both, both - other, both - one)
    assert (found.shared, found.only_first, found.only_second) == pytest.approx(expected)
    assert 0 < found.low < found.shared < found.high
    assert found.p < 0.001


def test_models_share_nothing_if_they_fit_apart_or_in_reverse():
    assert share(rdm(PIXELS), rdm(MORE)).p > 0.05
    assert share(-rdm(PIXELS, MORE), -rdm(PIXELS, OTHER)).p > 0.5


def test_a_layer_that_only_mixes_pixels_and_animacy_explains_nothing_more():
    null, power, *_ = design_cells(DESIGNS[1], 20)
    assert null.hits <= 3
    assert power.hits >= 18


def test_an_unknown_name_is_refused_but_not_an_absent_default():
    check_partial_out(["pixels", "animacy", "hmax"], ["hmax", "net"])
    with pytest.raises(InputError, match=r"fit_rsa\.partial_out names .*pixel.*hmax"):
        check_partial_out(["pixel"], ["hmax", "net"])
