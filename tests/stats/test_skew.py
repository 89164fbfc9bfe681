import numpy as np
from scipy.stats import ttest_1samp

from brainlayers.numerics.stats.clusters import less_skew_bias


def false_positives(effects):
    return np.mean(ttest_1samp(effects, 0, alternative="greater").pvalue <= 0.01)


def test_a_long_lower_tail_no_longer_inflates_the_t_test():
    null = 25 - np.random.default_rng(0).gamma(25, size=(12, 200_000))
    assert false_positives(null) > 0.014
    assert 0.007 < false_positives(less_skew_bias(null)) < 0.0115


def test_an_upper_tail_and_constant_scores_are_left_as_they_are():
    for effects in (np.random.default_rng(0).gamma(2, size=(8, 50)), np.ones((8, 50))):
        np.testing.assert_array_equal(less_skew_bias(effects), effects)
