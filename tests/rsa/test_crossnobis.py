"""Crossnobis distances against rsatoolbox, and on simulated noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rsatoolbox.data import Dataset
from rsatoolbox.data.noise import prec_from_residuals, prec_from_unbalanced
from rsatoolbox.rdm import calc_rdm
from scipy.spatial.distance import pdist

from brainlayers.core.errors import InputError
from brainlayers.matching.crossnobis import crossnobis, noise_precision
from brainlayers.matching.patterns import Patterns, pattern_rdm
from brainlayers.numerics.rdms.distances import condensed
from brainlayers.runtime import limits

NAMES = np.array(["cat", "ant", "eel", "bee", "dog", "fox"])


def simulate(seed=0, n_units=30, n_runs=4, signal=1.0, extra=0):
    """Shuffled observations with correlated noise. `extra` of them repeat a condition within a run."""
    rng = np.random.default_rng(seed)
    cells = np.arange(len(NAMES) * n_runs)
    runs, conditions = np.divmod(rng.permutation([*cells, *rng.choice(cells, extra)]), len(NAMES))
    noise = rng.normal(size=(len(runs), n_units)) + rng.normal(size=(len(runs), 3)) @ rng.normal(
        size=(3, n_units)
    )
    patterns = signal * rng.normal(size=(len(NAMES), n_units))[conditions] + noise
    return patterns, NAMES[conditions], runs


def dataset(patterns, conditions, runs):
    return Dataset(patterns, obs_descriptors={"condition": conditions, "run": runs.astype(str)})


def theirs(data, noise=None):
    rdm = calc_rdm(dataset(*data), "crossnobis", "condition", noise, cv_descriptor="run")
    assert list(rdm.pattern_descriptors["condition"]) == sorted(NAMES)
    return rdm.get_matrices()[0]


@pytest.mark.parametrize("extra", [0, 9], ids=["balanced", "unequal trials"])
def test_distances_equal_rsatoolboxs_with_and_without_a_precision(extra):
    data, residuals = simulate(extra=extra), simulate(signal=0, n_runs=9)[0]
    residuals -= residuals.mean(axis=0)
    assert_allclose(crossnobis(*data), theirs(data), atol=1e-10)
    assert_allclose(
        crossnobis(*data, noise_precision(residuals, 48)),
        theirs(data, prec_from_residuals(residuals, 48)),
        atol=1e-10,
    )


@pytest.mark.parametrize(("noise", "method"), [("multivariate", "shrinkage_diag"), ("univariate", "diag")])
def test_estimated_noise_is_rsatoolboxs_precision_of_the_training_runs(noise, method):
    patterns, conditions, runs = simulate(n_runs=6)
    folds = []
    for run in range(6):
        training = runs != run
        own = dataset(patterns[training], conditions[training], runs[training])
        precision = prec_from_unbalanced(own, "condition", method=method)
        folds.append(theirs((patterns, conditions, training), precision))
    assert_allclose(crossnobis(patterns, conditions, runs, noise), np.mean(folds, axis=0), atol=1e-10)


def test_noise_has_no_distance_unless_the_precision_has_seen_the_tested_run():
    means = []
    for seed in range(60):
        data = simulate(seed, signal=0)
        circular = prec_from_unbalanced(dataset(*data), "condition")
        means.append(
            [crossnobis(*data, noise).mean() for noise in ("none", "univariate", "multivariate", circular)]
        )
    *unbiased, biased = np.mean(means, axis=0) / (np.std(means, axis=0) / np.sqrt(60))
    assert np.abs(unbiased).max() < 3 and biased > 6


def test_missing_conditions_let_no_baseline_of_a_run_in():
    rng = np.random.default_rng(0)
    truth, baselines = rng.normal(size=(4, 10)), rng.normal(0, 100, (5, 10))
    shown = np.array([[1, 1, 1, 0], [1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 0, 1], [1, 1, 0, 1]])
    runs, conditions = np.nonzero(shown)
    expected = pdist(truth, "sqeuclidean") / 10
    expected[[2, 5]] = np.nan
    assert_allclose(condensed(crossnobis(truth[conditions] + baselines[runs], conditions, runs)), expected)


def test_a_constant_unit_gets_no_weight():
    patterns, conditions, runs = simulate()
    padded = np.column_stack([patterns, np.full(len(patterns), 0.1)])
    for noise in ("univariate", "multivariate"):
        assert_allclose(
            31 * crossnobis(padded, conditions, runs, noise),
            30 * crossnobis(patterns, conditions, runs, noise),
        )


def test_a_pool_joins_its_subjects_units_and_uses_only_the_chosen_images():
    repeats, object_of = np.random.default_rng(0).normal(size=(3, 8, 12)), np.arange(8) % 4
    pool = tuple(Patterns(own.mean(axis=0), object_of, own) for own in np.split(repeats, [3], axis=2))
    expected = crossnobis(repeats[:, 4:].reshape(12, 12), np.arange(12) % 4, np.arange(12) // 4)
    assert_allclose(pattern_rdm(pool, 4, images=np.arange(8) >= 4), condensed(expected))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"patterns": np.zeros(8)}, "observations × units"),
        ({"patterns": np.full((8, 3), np.nan)}, "NaN or infinite"),
        ({"runs": [0, 1]}, "each of the 8 observations"),
        ({"runs": [0] * 8}, "at least two runs"),
        ({"runs": [0, 0, 1, 1, 0, 0, 1, np.nan]}, "missing labels"),
        ({"conditions": [*"abababa", None]}, "cannot be sorted"),
        ({"conditions": list("abababac")}, "Leave out c"),
        ({"runs": [0, 1, 2, 3] * 2}, "No two conditions share"),
        ({"noise": "multivariate"}, "needs 3 runs, and there are 2"),
        ({"noise": "full"}, "multivariate, univariate, none"),
        ({"noise": np.eye(2)}, "3 × 3 precision"),
    ],
)
def test_bad_input_is_refused(change, message):
    good = {"patterns": np.ones((8, 3)), "conditions": list("ab" * 4), "runs": [0, 0, 1, 1] * 2}
    with pytest.raises(InputError, match=message):
        crossnobis(**good | change)


def test_a_covariance_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_SHARE", 1e-9)
    with pytest.raises(InputError, match=r"covariance of 30 units.*univariate"):
        crossnobis(*simulate(), "multivariate")
