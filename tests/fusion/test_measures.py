"""Fusion's array functions against scipy, scikit-learn and rsatoolbox."""

from itertools import permutations

import numpy as np
import pytest
from rsatoolbox.data import Dataset
from rsatoolbox.rdm import calc_rdm
from scipy.linalg import helmert, sqrtm
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata, spearmanr, zscore
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import normalize

from brainlayers.fusion.distances import rdms_over_time, share_lost_with_drift, whitener, without_drift
from brainlayers.fusion.distinct import distinct_parts
from brainlayers.fusion.inference import match_p, peak_latencies, shared_p
from brainlayers.fusion.matching import ceilings, commonality, resampled_matches, unit_ranks
from brainlayers.rsa.ceilings import sampled_ceilings
from brainlayers.rsa.scoring import bootstrap_scores, whole
from brainlayers.stats.bootstrap import object_counts

N = 16
OBJECTS, RUNS = np.tile(np.arange(N), 4), np.repeat(np.arange(4), N)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def related_rdms(count, rng, n=N):
    common = rng.normal(size=(n, 6))
    return np.array([pdist(common + rng.normal(size=(n, 6))) for _ in range(count)])


def test_crossnobis_equals_rsatoolboxs(rng):
    data = rng.normal(size=(len(OBJECTS), 5, 3)) + rng.normal(size=(N, 5, 3))[OBJECTS]
    white = whitener(data, OBJECTS, 0.05)
    for time, ours in enumerate(rdms_over_time(data, OBJECTS, RUNS, white, N, "crossnobis")):
        dataset = Dataset(data[..., time], obs_descriptors={"object": OBJECTS, "run": RUNS})
        theirs = calc_rdm(dataset, "crossnobis", "object", noise=white.T @ white, cv_descriptor="run")
        np.testing.assert_allclose(ours, theirs.dissimilarities[0], atol=1e-5)


def test_without_noise_the_distances_are_scipys_whichever_trials_are_missing(rng):
    patterns = rng.normal(size=(N, 5, 1))
    kept = np.r_[3:20, 19, 25:64]
    for distance, theirs in {"cosine": "cosine", "crossnobis": "sqeuclidean"}.items():
        ours = rdms_over_time(patterns[OBJECTS[kept]], OBJECTS[kept], RUNS[kept], np.eye(5), N, distance)[0]
        np.testing.assert_allclose(
            ours * (1 if theirs == "cosine" else 5), pdist(patterns[..., 0], theirs), 1e-5
        )


def test_noise_that_a_run_shares_makes_no_geometry(rng):
    """Half of the objects have runs of their own, each with a large offset."""
    runs, apart = 2 * RUNS + OBJECTS % 2, pdist(np.arange(N)[:, None] % 2)
    data = rng.normal(size=(len(runs), 20, 200)) + rng.normal(size=(8, 20, 200))[runs]
    plain = pdist(data.reshape(4, N, -1).mean(axis=0), "cosine")
    ours = rdms_over_time(data, OBJECTS, runs, np.eye(20), N, "cosine").mean(axis=0)
    assert plain[apart > 0].mean() - plain[apart == 0].mean() > 0.4
    assert abs(ours[apart > 0].mean() - ours[apart == 0].mean()) < 0.05


def test_whitening_undoes_units_and_correlations_and_survives_a_low_rank(rng):
    data = rng.normal(size=(5, 5)) @ rng.normal(size=(len(OBJECTS), 5, 200))
    data *= np.array([1e-13, 1e-13, 1e-11, 1e-6, 1e-6])[:, None]
    whitened = whitener(data, OBJECTS, 1e-9) @ data
    np.testing.assert_allclose(np.cov(np.hstack(list(whitened))), np.eye(5), atol=0.03)
    copied = np.concatenate([data, data[:, :1], 0 * data[:, :1]], axis=1)
    assert (whitener(copied, OBJECTS, 0.05) @ copied).std(axis=(0, 2)).max() < 1.05


def test_drift_is_removed_and_its_cost_is_known(rng):
    runs, fixed = np.repeat([0, 1, 2], 64), np.tile(np.arange(64), 3)
    drift = (fixed / 64 + runs)[:, None, None] * np.ones((1, 2, 2))
    assert np.abs(without_drift(drift, runs, 4)).max() < 0.06
    assert np.ptp(without_drift(drift, runs, 0)) == pytest.approx(np.ptp(drift))
    assert share_lost_with_drift(fixed, runs, 4) == pytest.approx(1)
    assert share_lost_with_drift(rng.permuted(fixed.reshape(3, -1), axis=1).ravel(), runs, 4) < 0.6
    assert share_lost_with_drift(fixed, runs, 0) == 0


def test_matches_and_their_samples_are_spearmans(rng):
    recorded, targets = np.split(related_rdms(5, rng).round(1), [3])
    counts = np.vstack([np.ones(N, int), object_counts(N, 20, 0)])
    ours = resampled_matches(unit_ranks(recorded), unit_ranks(targets), counts)
    np.testing.assert_allclose(ours[:, 0], spearmanr(targets.T, recorded.T).statistic[:2, 2:], atol=1e-5)
    theirs = bootstrap_scores([whole(target, recorded) for target in targets], counts).resampled
    np.testing.assert_allclose(ours, theirs.swapaxes(1, 2), atol=1e-5)


@pytest.mark.parametrize("n_subjects", [1, 4])
def test_ceilings_are_those_of_rsa(rng, n_subjects):
    rdms, halves = related_rdms(n_subjects, rng), related_rdms(2, rng)[:, None]
    theirs = sampled_ceilings(rdms, halves, [np.arange(rdms.shape[1])], object_counts(N, 5, 0)).bounds[:, :1]
    np.testing.assert_allclose(ceilings(unit_ranks(rdms[:, None]), unit_ranks(halves)), theirs, atol=2e-3)


def test_commonality_follows_from_scikit_learns_regressions(rng):
    ranks = rankdata(related_rdms(7, rng), axis=1)
    recorded, rois, layers = np.split(ranks, [2, 4])
    ours = commonality(*map(unit_ranks, (recorded, rois, layers)))

    def explained(y, *predictors):
        return LinearRegression().fit(np.transpose(predictors), y).score(np.transpose(predictors), y)

    for (layer, roi, time), value in np.ndenumerate(ours):
        y, a, b = recorded[time], rois[roi], layers[layer]
        assert value == pytest.approx(explained(y, a) + explained(y, b) - explained(y, a, b), abs=1e-5)
    same = unit_ranks(layers[:1])
    assert commonality(unit_ranks(recorded[:1]), same, same).item() == pytest.approx(
        explained(*ranks[[0, 4]]), 1e-4
    )
    assert not commonality(*map(unit_ranks, (-recorded, rois, layers))).any()


def test_distinct_matches_follow_the_weights_of_scikit_learns_ridge(rng):
    rdms = zscore(related_rdms(9, rng), axis=1)
    parts = distinct_parts(rdms[5:], np.array(["a", "a", "a", "b"]))
    np.testing.assert_allclose(parts.sum(axis=1), 0, atol=1e-5)
    whole_matches = [spearmanr(rdm, rdms[8]).statistic for rdm in rdms[:5]]
    np.testing.assert_allclose(unit_ranks(rdms[:5]) @ parts[3], whole_matches, atol=1e-5)

    n = len(squareform(rdms[0]))
    basis = helmert(n)
    products = np.array([-basis @ squareform(rdm) @ basis.T for rdm in rdms])
    mean = products[5:8].mean(axis=0)
    positive = (mean + sqrtm(mean @ mean).real) / 2
    white = np.linalg.inv(np.linalg.cholesky(np.eye(n - 1) + positive * n / np.trace(positive) / 10))
    columns, constant = (white @ products @ white.T).reshape(9, -1).T, (white @ white.T).reshape(-1, 1)
    columns -= LinearRegression(fit_intercept=False).fit(constant, columns).predict(constant)
    weights = Ridge(0.1, fit_intercept=False).fit(normalize(columns[:, 5:8], axis=0), columns[:, :5]).coef_
    ours = rdms[:5] @ parts[:3].T
    np.testing.assert_allclose(ours / ours[:1], weights / weights[:1], rtol=1e-3)


def test_damping_tells_layers_apart_better_through_few_sensors(rng, monkeypatch):
    strengths = 1 / np.arange(1, 41)
    shared, *own = rng.normal(size=(3, 60, 40)) * np.sqrt(strengths)
    layers = [shared + each / 2 for each in own]
    rdms = np.array([pdist(layer, "sqeuclidean") for layer in layers])
    seen = [[pdist(layer @ rng.normal(size=(40, 8)), "sqeuclidean") for _ in range(300)] for layer in layers]

    def separation():
        first, second = unit_ranks(np.array(seen)) @ distinct_parts(rdms, np.zeros(2))[0]
        return (first.mean() - second.mean()) / np.sqrt(first.var() + second.var())

    damped = separation()
    monkeypatch.setattr("brainlayers.fusion.distinct._DOMINANT", np.inf)
    assert damped > separation() > 0


def test_a_lone_p_value_is_that_of_all_relabellings(rng):
    points = rng.normal(size=(6, 3))
    recorded, target = pdist(points + 0.7 * rng.normal(size=(6, 3))), pdist(points)
    null = rankdata([pdist(points[list(order)]) for order in permutations(range(6))], axis=1) @ rankdata(
        recorded
    )
    p = match_p(unit_ranks(recorded[None, None]), unit_ranks(target[None]), 1, 100_000, 0)[0].item()
    assert p == pytest.approx(np.mean(null >= null[0]), rel=0.15)


def test_among_many_subjects_one_cannot_carry_a_match(rng):
    targets = unit_ranks(related_rdms(2, rng, 40))
    noise = rng.normal(size=(8, 3, targets.shape[1])) * targets.std()

    def least_p(strengths, n_subjects):
        recorded = unit_ranks(noise + np.array(strengths)[:, None, None] * targets[0])
        return match_p(recorded[:n_subjects], targets, 1, 199, 0)[0][0].min()

    one = [5] + [-0.05] * 7
    assert least_p(one, 4) <= 0.05 < least_p(one, 8)
    assert least_p([0.3] * 8, 8) <= 0.05


def test_variance_is_shared_only_if_all_three_match(rng):
    layer, related, separate, unrelated = rng.normal(size=(4, 40, 8))
    targets = unit_ranks(
        np.array([pdist(code) for code in (layer + related / 2, separate, unrelated, layer)])
    )
    recorded = unit_ranks(pdist(np.hstack([layer, separate]))[None, None])
    p, between = match_p(recorded, targets, 3, 199, 0)
    assert (p[:, 0] <= 0.05).tolist() == [True, True, False, True]
    shared = shared_p(commonality(recorded[0], targets[:3], targets[3:]), p, between)
    assert (shared.ravel() <= 0.05).tolist() == [True, False, False]


def test_a_distinct_part_finds_a_weak_early_layer_that_the_whole_match_misses(rng):
    early, new = rng.normal(size=(2, 30, 20))
    codes, times = np.array([pdist(early), pdist(0.9 * early + 0.45 * new)]), np.arange(-20, 200, 10.0)
    courses = np.array([[0.45], [1]]) * np.exp(-0.5 * ((times - np.array([[50], [150]])) / 12) ** 2)
    noise = rng.normal(size=(2, 1, codes.shape[1]))
    recorded, targets = unit_ranks(courses.T @ zscore(codes, axis=1) + noise), unit_ranks(codes)
    plain, distinct = (
        peak_latencies(recorded, targets, timed, times, 50, 0)
        for timed in (targets, distinct_parts(codes, np.zeros(2)))
    )
    assert plain.of_mean[:, 0].tolist() == [150, 150]
    assert distinct.of_mean[:, 0].tolist() == [50, 150]
    assert distinct.by_subject.shape == (2, 2, 51)
