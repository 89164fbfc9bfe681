import numpy as np
from numpy.testing import assert_allclose

from brainlayers.numerics.stats.significance import holm


def test_holm_multiplies_by_the_tests_left_and_keeps_their_order():
    assert_allclose(holm([0.04, 0.005, 0.03, 0.01]), [0.06, 0.02, 0.06, 0.03])
    assert_allclose(holm([0.6, 0.7]), [1, 1])


def test_tests_not_made_are_not_counted_in_any_shape():
    p = np.array([[0.01, np.nan], [0.2, 0.02]]).T
    assert_allclose(holm(p), [[0.03, 0.2], [np.nan, 0.04]])
    assert p[0, 0] == 0.01
    assert holm(0.03) == 0.03
    assert holm([]).shape == (0,)


def test_any_false_positive_in_a_null_family_has_the_rate_that_theory_gives():
    families = np.random.default_rng(0).random((4000, 10))
    rate = np.mean([holm(p).min() < 0.05 for p in families])
    assert abs(rate - (1 - 0.995**10)) < 0.01
