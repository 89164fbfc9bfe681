import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brainlayers.numerics.courses.dynamics import linear_and_categorical, squareness
from brainlayers.numerics.courses.estimates import Sample, describe_curve, describe_matrices
from brainlayers.numerics.courses.permutation import held_out_operator, label_orders, permuted_scores
from brainlayers.numerics.decoder.generalization import temporal_generalization
from brainlayers.numerics.stats.latency import onset_times, order_p, peak_samples

TIMES = np.arange(-10, 60) / 100


def bump(peak, width=0.05):
    return np.exp(-0.5 * ((TIMES - peak) / width) ** 2)


def test_the_onset_of_a_gaussian_is_its_half_width_before_the_peak():
    half_width = 0.05 * np.sqrt(2 * np.log(2))
    found = onset_times(np.stack([bump(0.2), 0.1 * bump(0.433)]), TIMES)
    np.testing.assert_allclose(found, [0.2 - half_width, 0.433 - half_width], atol=5e-4)


def test_a_brief_spike_or_dip_does_not_move_the_onset():
    curve = np.clip((TIMES - 0.1) / 0.1, 0, 1) + 0.01 * bump(0.4)
    curve[12], curve[40] = 0.9, 0.2
    assert onset_times(curve, TIMES) == pytest.approx(0.15, abs=0.001)


def test_the_peak_is_the_middle_of_a_plateau_and_never_before_the_stimulus():
    curve = np.minimum(bump(0.3), 0.5) + 2 * (TIMES < -0.05)
    assert TIMES[peak_samples(curve, TIMES)] == 0.3


def test_the_interval_of_the_baseline_is_students():
    curves = bump(0.2) + np.random.default_rng(0).normal(size=(6, len(TIMES)))
    sample = Sample.of(curves[:, None])
    found = describe_curve(sample, TIMES, 20_000, [0])["baseline_score"]
    expected = stats.ttest_1samp(curves[:, TIMES < 0].mean(axis=1), 0).confidence_interval()
    np.testing.assert_allclose([found.low, found.high], expected, atol=0.015)


@pytest.mark.parametrize(("n_folds", "share_drift"), [(2, False), (5, True)])
def test_two_folds_or_folds_that_share_drift_give_estimates_without_intervals(n_folds, share_drift):
    sample = Sample.of([np.tile(bump(0.2), (n_folds, 1))], share_drift)
    found = describe_curve(sample, TIMES, 1000, [0])["peak_ms"]
    assert found.value == 200
    assert np.isnan(found.low)


def test_a_lead_of_one_sample_is_no_evidence_of_order():
    first = np.full(999, 100.0)
    assert order_p(first, first + 10, resolution=10) == 1
    assert order_p(first, first + 20, resolution=10) == order_p(first + 20, first, resolution=10) == 0.002


def test_a_lasting_code_is_square_and_a_moving_one_diagonal():
    rng = np.random.default_rng(0)
    labels = {"lasting": rng.random(400) < 0.5, "moving": rng.random(400) < 0.5}
    data = rng.normal(size=(400, 7, 6))
    data[:, 6] += 2 * labels["lasting"][:, None]
    data[:, :6] += 2 * labels["moving"][:, None, None] * np.eye(6)
    halves = np.arange(400).reshape(2, -1)
    scores = temporal_generalization(data, labels, [halves, halves[::-1]])
    assert squareness(scores["lasting"], 0.5) == pytest.approx(1, abs=0.05)
    assert squareness(scores["moving"], 0.5) == pytest.approx(0, abs=0.1)
    assert np.isnan(squareness(np.full((4, 4), 0.5), 0.5))


def test_squareness_has_an_interval_from_five_subjects_on():
    effects = 0.1 + 0.3 * np.eye(8) + 0.02 * np.random.default_rng(0).normal(size=(5, 8, 8))
    found = describe_matrices(effects, np.ones(8, bool), 1000, [0])
    assert found.low < 0.25 < found.high < 0.3
    assert np.isnan(describe_matrices(effects[:4], np.ones(8, bool), 1000, [0]).low)


@pytest.mark.parametrize("direction", [1, -1])
def test_the_regression_tells_a_graded_code_from_a_categorical_one(direction):
    evidence = np.tile(np.linspace(-1, 1, 8), 10)
    fold_of = np.arange(80) // 16
    predictions = np.column_stack([3 * evidence, evidence > 0, np.zeros(80)]) + fold_of[:, None]
    found = linear_and_categorical(predictions, direction * evidence, evidence > 0, fold_of)
    np.testing.assert_allclose(found, [[1, 0, 0], [0, 1, 0]], atol=1e-9)


def test_the_held_out_operator_refits_ridge_for_any_labels():
    rng = np.random.default_rng(0)
    data, labels, fold_of = rng.normal(5, 2, (40, 50, 2)), rng.random(40), np.arange(40) % 4
    model = make_pipeline(StandardScaler(), Ridge(0.1 * 30)).fit(
        data[fold_of != 1, :, 1], labels[fold_of != 1]
    )
    expected = model.predict(data[fold_of == 1, :, 1])
    found = held_out_operator(data, fold_of)[1] @ labels
    np.testing.assert_allclose(found[fold_of == 1], expected - expected.mean(), atol=1e-5)


@pytest.mark.parametrize(
    ("n_trials", "n_sensors", "rank"), [(43, 30, 30), (123, 12, 12), (123, 30, 8), (23, 30, 8)]
)
def test_permuted_scores_are_those_of_ridge_refitted_for_each_order(n_trials, n_sensors, rank):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(n_sensors, rank)) * np.geomspace(1e-14, 1e-11, n_sensors)[:, None]
    data = (mixing @ rng.normal(1, 1, (n_trials, rank, 2))).astype(np.float32)
    data[:, 0] = 0
    codes, orders = rng.normal(size=(n_trials, 2)), label_orders(np.zeros(n_trials), False, 3, rng)
    fold_of = np.arange(n_trials) * 5 // n_trials
    labels, predictions = codes[orders[2]], np.zeros((n_trials, 2))
    for fold in range(5):
        labels[fold_of == fold] -= labels[fold_of == fold].mean(axis=0)
    for test in fold_of == np.arange(5)[:, None]:
        model = make_pipeline(StandardScaler(), Ridge(0.1 * (~test).sum()))
        guesses = model.fit(1e14 * data[~test, :, 1], labels[~test]).predict(1e14 * data[test, :, 1])
        predictions[test] = guesses - guesses.mean(axis=0)
    expected = np.corrcoef(predictions.ravel(), labels.ravel())[0, 1]
    _, found = permuted_scores(data, [(codes[:, :1], orders), (codes, orders)])
    assert found[2, 1] == pytest.approx(expected, abs=1e-4)


def test_labels_are_shuffled_within_runs_or_rotated_if_blocked():
    runs, rng = np.repeat([0, 1], 10), np.random.default_rng(0)
    shuffled, rotated = (label_orders(runs, blocked, 50, rng) for blocked in (False, True))
    assert (runs[shuffled] == runs).all()
    assert len(np.unique(shuffled, axis=0)) == 50
    assert (np.diff(rotated) % 20 == 1).all()
    assert (shuffled[0] == np.arange(20)).all()
    assert rotated[0, 0] == 0
