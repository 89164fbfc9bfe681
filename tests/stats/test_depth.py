"""Preferred depth against its definition, a plain bootstrap and planted truth."""

import numpy as np
import pytest
from scipy.stats import t

from brainlayers.numerics.depth.places import layer_places
from brainlayers.numerics.depth.preferred import N_WINDOWS, preferred_depth, time_windows

PLACES = np.linspace(0, 1, 5)
PROFILE = np.array([0.11, 0.14, 0.16, 0.22, 0.21])


def scores_of(profile, subjects=0.0, objects=0.0, n_subjects=8):
    rng = np.random.default_rng(0)
    errors = rng.normal(0, objects, (len(profile), 1, 2001))
    errors[..., 0] = 0
    return np.array(profile)[:, None, None] + rng.normal(0, subjects, (len(profile), n_subjects, 1)) + errors


def test_depth_is_the_weighted_mean_at_any_level_of_noise():
    clean, noisy = (preferred_depth(gain * scores_of(PROFILE, objects=0.01), PLACES, 40) for gain in (1, 0.2))
    assert clean.depth == pytest.approx(np.average(PLACES, weights=PROFILE))
    assert (noisy.depth, *noisy.interval) == pytest.approx((clean.depth, *clean.interval))


def test_a_negative_score_weighs_nothing():
    depth = preferred_depth(scores_of([-0.3, 0, 0.1, 0, 0.3], objects=0.01), PLACES, 40)
    assert depth.depth == pytest.approx(0.875)
    assert 0.8 < depth.interval[0] < 0.875 < depth.interval[1] < 0.95


def test_the_interval_is_that_of_depths_computed_anew():
    scores = scores_of(PROFILE, objects=0.01, n_subjects=1)
    depths = PLACES @ scores[:, 0] / scores[:, 0].sum(axis=0)
    expected = np.quantile(depths, [0.025, 0.975])
    assert preferred_depth(scores, PLACES, 1000).interval == pytest.approx(expected, abs=0.002)
    scores = scores_of(PROFILE, subjects=0.01)
    depths = PLACES @ scores[..., 0] / scores[..., 0].sum(axis=0)
    expected = t.interval(0.95, 7, depths.mean(), depths.std(ddof=1) / np.sqrt(8))
    assert preferred_depth(scores, PLACES, 40).interval == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("profile", "places", "n_objects"),
    [(PROFILE / 10, PLACES, 40), (-PROFILE, PLACES, 40), (PROFILE, 0 * PLACES, 40), (PROFILE, PLACES, 7)],
)
def test_there_is_no_depth_without_a_fit_two_places_or_enough_objects(profile, places, n_objects):
    assert preferred_depth(scores_of(profile, objects=0.02), places, n_objects) is None


def test_a_recurrent_modules_steps_share_its_depth_and_count_once():
    places = layer_places([("a1", "a"), ("b1", "b"), ("b2", "b"), ("b3", "b")])
    assert places["depth"].tolist() == [0, 1, 1, 1]
    assert places["step"].tolist() == pytest.approx([0, 1 / 3, 2 / 3, 1])
    assert preferred_depth(scores_of([0.2] * 4), places["depth"].to_numpy(), 40).depth == pytest.approx(0.5)


def test_windows_share_the_match_equally():
    strength = np.array([[9.0, 4, 4, *[1] * 12]])
    windows = time_windows(strength, np.arange(15) > 0)
    assert windows[0] == -1
    assert np.bincount(windows[1:], strength[0, 1:]).tolist() == [4] * N_WINDOWS
    assert time_windows(np.array([[0.9, 0.01]]), np.array([True, True])).tolist() == [0, 1]
    assert time_windows(strength, np.zeros(15, bool)).max() == -1
