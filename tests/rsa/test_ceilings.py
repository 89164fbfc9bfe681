import numpy as np
import pytest

from brainlayers.numerics.rdms.distances import condensed
from brainlayers.numerics.rdms.scoring import spearman, whole
from brainlayers.numerics.stats.bootstrap import object_counts
from brainlayers.numerics.weighting.ceilings import ceiling_p, sampled_ceilings


def ceilings(rdms, halves, n_objects):
    return sampled_ceilings(
        rdms, halves, [np.arange(rdms.shape[1])], object_counts(n_objects, 100, seed=0)
    ).bounds[:, 0]


def test_objects92_has_its_known_ceilings(example):
    rdms = condensed(np.load(example("objects92") / "rdms" / "IT.npy"))
    assert ceilings(rdms, None, 92) == pytest.approx([0.372, 0.666], abs=0.001)
    assert ceiling_p(rdms, None, 99, seed=0) == 0.01


def test_a_lone_subjects_upper_ceiling_is_what_the_true_model_scores():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=4950)
    halves = truth + rng.normal(0, 2, (2, 1, 4950))
    lower, upper = ceilings(halves.mean(axis=0), halves, 100)
    assert lower == pytest.approx(0.2, abs=0.03)
    assert upper == pytest.approx(spearman(whole(truth, halves.mean(axis=0)))[0], abs=0.03)


def test_a_lone_subject_without_repeats_has_no_ceiling():
    rdms = np.random.default_rng(0).normal(size=(1, 45))
    assert np.isnan(ceilings(rdms, None, 10)).all() and np.isnan(ceiling_p(rdms, None, 99, seed=0))
