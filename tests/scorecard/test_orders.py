"""The order of preferred depths, against its definition and Student's tests."""

import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_ind, ttest_rel

from benchmarks.calibration.depth import DESIGNS, design_cells
from brainlayers.numerics.depth.preferred import Depth
from brainlayers.report.scorecard.orders import Stop, estimate_order, order_of


def stop(level, depths, first=0):
    """Subjects with these depths, on every sample of objects."""
    names = [f"sub-{first + number:02}" for number in range(len(depths))]
    return Stop(level, names, Depth(np.tile(np.array(depths, float)[:, None], 50), 40))


def test_the_order_runs_from_minus_one_to_one():
    rising, falling, swapped, flat, trifle = (
        order_of([np.array(depths)])
        for depths in ([0, 0.5, 1], [1, 0.5, 0], [0, 1, 0.5], [0.5] * 3, [0.5, 0.501, 0.502])
    )
    assert 0.99 < rising == -falling < 1
    assert swapped == pytest.approx(0.5, abs=0.01)
    assert flat == 0 < trifle < 0.05


@pytest.mark.parametrize("rise", [-0.04, 0, 0.02, 0.04])
def test_shared_subjects_give_the_paired_test_and_an_interval_that_agrees(rise):
    rng = np.random.default_rng(0)
    early = rng.normal(0.5, 0.1, 9)
    late = early + rng.normal(rise, 0.03, 9)
    order, expected = estimate_order([[stop(3, late), stop(1, early)]]), ttest_rel(late, early)
    assert order.p == pytest.approx(expected.pvalue)
    ends = [order_of([np.array([0, end])]) for end in expected.confidence_interval()]
    assert [order.low, order.high] == pytest.approx(ends)
    assert order.over == {"objects", "subjects"}


def test_other_subjects_give_about_welchs_test_and_a_single_rdm_the_one_sample_test():
    rng = np.random.default_rng(0)
    early, late = rng.normal(0.45, 0.05, 6), rng.normal(0.53, 0.05, 14)
    welch = ttest_ind(late, early, equal_var=False).pvalue
    assert welch < estimate_order([[stop(0, early), stop(1, late, first=6)]]).p < 0.05
    order = estimate_order([[stop(0, [0.5], first=99), stop(1, late)]])
    assert order.p == pytest.approx(ttest_1samp(late, 0.5).pvalue)
    assert order.over == {"objects"}


def test_seeds_alone_give_students_test():
    rises = [0.05, 0.08, 0.12]
    order = estimate_order([[stop(0, [0.4]), stop(1, [0.4 + rise])] for rise in rises])
    assert order.p == pytest.approx(ttest_1samp(rises, 0).pvalue)


def test_a_level_counts_once_and_one_without_a_depth_earns_nothing():
    stops = [stop(0, [0.2]), stop(1, [0.6]), stop(1, [0.7]), stop(1, [0.8])]
    assert estimate_order([stops], 2).score == pytest.approx(order_of([np.array([0.2, 0.7])]))
    assert estimate_order([stops], 3).score == pytest.approx(estimate_order([stops], 2).score / 3)
    assert estimate_order([stops[1:]], 3) is None


def test_one_profile_at_several_levels_of_noise_has_no_order():
    null, _, power, *_ = design_cells(DESIGNS[1], 30)
    assert null.hits <= 3
    assert power.hits >= 10
