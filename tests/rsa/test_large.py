"""RSA in blocks of objects and with many ROIs, against scipy, scikit-learn and the analysis of all pairs."""

import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr, zscore
from sklearn.linear_model import Ridge

from brainlayers.analyses.rsa.analysis import analyse
from brainlayers.analyses.rsa.cost import fit_rsa_cost
from brainlayers.analyses.rsa.results import write_results
from brainlayers.core.store import Store, write_store
from brainlayers.matching.brain import read_brain
from brainlayers.matching.settings import RsaSettings
from brainlayers.matching.sizes import count_pairs
from brainlayers.matching.stored import read_rdms, read_samples
from brainlayers.numerics.rdms.distances import layer_rdms
from brainlayers.numerics.rdms.pairs import random_blocks
from brainlayers.numerics.rdms.permutation import draw_relabelling
from brainlayers.numerics.stats.ranks import standard_ranks
from brainlayers.numerics.weighting.permuted import PermutedTargets
from brainlayers.numerics.weighting.ridge import ChannelRidge
from brainlayers.numerics.weighting.ridge_solver import PENALTIES
from brainlayers.numerics.weighting.splits import block_splits, draw_splits
from brainlayers.numerics.weighting.weighted import weighted_rsa
from brainlayers.report.page.sections.rsa import build
from brainlayers.runtime.costs import Sizes
from tests.rsa.simulated import NOISE, Study, fit_rdms

PAIRS = random_blocks(63, 3, seed=0, size=10)


def within(rdm, pairs=PAIRS):
    return squareform(rdm)[pairs.first, pairs.second]


@pytest.mark.parametrize("n_positions", [1, 5])
def test_a_layers_rdms_in_blocks_are_cells_of_scipys(n_positions):
    values = np.random.default_rng(0).exponential(size=(63, 7, n_positions)).astype(np.float32) + 3
    rdms = layer_rdms(np.split(values, [3], axis=1), np.arange(63), pairs=PAIRS)
    units = values.reshape(63, -1).astype(float)
    for ours, own in zip(rdms.plain.T, [units - units.mean(axis=0), units], strict=True):
        np.testing.assert_allclose(ours, within(pdist(own, "correlation")), atol=1e-5)
    np.testing.assert_allclose(
        rdms.channels.T, [within(pdist(own)) for own in values.swapaxes(0, 1)], atol=1e-4
    )


@pytest.mark.parametrize(("n_channels", "n_bundles"), [(4, 6), (250, 6), (4, 3), (250, 4)])
def test_a_permutation_in_blocks_is_a_refit_to_relabelled_objects(n_channels, n_bundles, monkeypatch):
    monkeypatch.setattr("brainlayers.numerics.rdms.permutation.MOST_BUNDLES", n_bundles)
    rng, groups, splits = np.random.default_rng(0), np.arange(63) % 2, block_splits(PAIRS, 3)
    x, rdm = zscore(rng.exponential(size=(len(PAIRS), n_channels))), rng.normal(size=len(PAIRS))
    matrix = np.zeros((63, 63))
    matrix[PAIRS.first, PAIRS.second] = matrix[PAIRS.second, PAIRS.first] = standard_ranks(rdm)
    relabelling, expected = draw_relabelling(PAIRS, groups, 3, seed=0), np.zeros(4)
    for number, choices in enumerate(relabelling.choices):
        order = relabelling.orders[choices[PAIRS.block_of % n_bundles], np.arange(63)]
        assert sorted(order) == [*range(63)] and (groups[order] == groups).all()
        assert (order == np.arange(63)).all() == (number == 0)
        y = matrix[order[PAIRS.first], order[PAIRS.second]]
        for fold in range(3):
            test = splits[0].fold_of[PAIRS.first] == fold
            known, new = (x[own] - x[own].mean(axis=0) for own in (~test, test))
            for share in PENALTIES:
                inverse = np.linalg.solve(
                    known.T @ known + share * np.sum(known**2) * np.eye(n_channels), known.T
                )
                expected[number] += new @ inverse @ y[~test] @ y[test] / np.linalg.norm(known @ inverse) / 7
    (ours,) = PermutedTargets([rdm[None]], relabelling).fits(ChannelRidge(x, splits))
    np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())


def test_a_wide_layer_in_single_precision_is_scikit_learns_ridge():
    rng, (split,) = np.random.default_rng(0), draw_splits(60, 2, 1, seed=0)
    x = zscore(rng.exponential(size=(1770, 40)))
    y, (test, train) = x[:, 0] + rng.normal(size=1770), map(split.test_pairs, (0, 1))
    ridge = ChannelRidge(x, [split])
    theirs = (
        Ridge(PENALTIES[3] * x[train].var(axis=0).sum() * len(train)).fit(x[train], y[train]).predict(x[test])
    )
    (ours,) = ridge.fit(y[None], y[None])[0].predicted
    assert ridge.x.dtype == np.float32
    np.testing.assert_allclose(ours - ours.mean(), theirs - theirs.mean(), atol=1e-4)


def test_weighted_rsa_in_blocks_scores_as_on_all_pairs():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 8, 4))
    rdm = squareform(pdist(features[:, :2].reshape(200, 8) + rng.normal(0, 0.5, (200, 8))))
    every, some = (weighted_rsa(features, rdm, n_permutations=19, all_pairs_up_to=n) for n in (200, 100))
    assert some.score != every.score == pytest.approx(some.score, abs=0.03) and some.p == 0.05


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("large"), n_objects=150, n_views=2, n_subjects=2, n_runs=3)


@pytest.mark.parametrize("distance", ["correlation", "crossnobis"])
def test_blocks_hold_cells_of_the_whole_rdms_and_find_the_planted_layer(study, distance):
    options = {"distance": distance, "cka": True, "partial_out": ["other"]}
    whole = read_brain(study.responses, study.stimuli, RsaSettings(**options)).regions[0].rdms
    store = study.fit(all_pairs_up_to=100, **options)
    brain, models = read_rdms(store, "brain"), read_rdms(store, "model")
    assert len(brain.pairs) == 5 * 435 and store.read("brain_rdms").sizes["object"] == 30
    np.testing.assert_allclose(brain.values[:2], [within(own, brain.pairs) for own in whole], atol=1e-5)
    net = store.attrs["metrics"]["LOC"]["models"]["net"]
    late, expected = net["layers"]["late"], [spearmanr(models.values[1], own)[0] for own in brain.values[:2]]
    assert late["unweighted"] == pytest.approx(np.mean(expected), abs=1e-5)
    assert net["best_layer"] == "late" and net["depth"] > 0.8 and late["cka"] > 0.6
    assert max(late["p"], late["p_within_category"], late["p_unique"]) < 0.05
    assert store.attrs["metrics"][NOISE]["models"]["net"]["best_layer"] is None
    assert "2,175 of 11,175 pairs" in store.attrs["approximations"][0] in build(store).methods


def test_an_atlas_takes_fewer_draws_says_so_and_packs_its_samples(tmp_path):
    study = Study(tmp_path, n_views=1, n_subjects=3, as_rdms=True)
    settings = RsaSettings(all_draws_up_to=1000)
    brain = read_brain(study.responses, study.stimuli, settings)
    brain = replace(brain, regions=[replace(r, name=str(n)) for n, r in enumerate(brain.regions * 26)])
    analysis = analyse(brain, study.models[:1], settings)
    with write_store(tmp_path / "rsa.zarr", "rsa", settings={"fit_rsa": settings}) as writer:
        write_results(writer, study.responses, study.models[:1], brain, analysis)
    store = Store(tmp_path / "rsa.zarr")
    assert store.table("rois")["ranked"].tolist() == [True, False] * 26
    assert store.attrs["metrics"]["0"]["draws"] == {"p": 199, "p_ceiling": 199, "bootstraps": 200}
    assert "199 permutations" in store.attrs["approximations"][1] and "samples/weighted/roi0" not in store
    assert set(store.table("best")["best_layer"]) == {"late"}
    samples = read_samples(store)
    assert samples.keys() == analysis.samples.keys()
    assert all(samples[name].equals(analysis.samples[name]) for name in ("weighted/roi0", "unweighted/roi51"))


def test_pairs_and_expected_costs_grow_no_faster_than_the_study():
    settings, layers = RsaSettings(), ((256, 14, 14), (2048, 7, 7))
    for n in (401, 1000, 1854, 22_000):
        assert count_pairs(n, settings) == len(random_blocks(n, 5, seed=0)) < 120 * n
    small, large = (
        fit_rsa_cost(Sizes(n, n, 8, r, 5000, layers), settings) for n, r in [(1000, 10), (4000, 20)]
    )
    assert small.memory < 6e9 and small.seconds < large.seconds < 8 * small.seconds


def test_subjects_who_bring_their_own_images_do_not_lengthen_each_others_rdms():
    two, eight = (count_pairs(1000 + 9000 * n_subjects, RsaSettings()) for n_subjects in (2, 8))
    assert eight == len(random_blocks(73_000, 5, seed=0)) <= two


def test_a_layer_of_many_objects_never_takes_a_matrix_of_them_all():
    n, rng = 6000, np.random.default_rng(0)
    pairs, values = random_blocks(n, 5, seed=0, size=40), rng.normal(size=(n, 4, 3))
    tracemalloc.start()
    layer_rdms([values], np.arange(n), pairs=pairs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * n


@pytest.mark.parametrize(
    "options",
    [{"centre": False, "pool_subjects": True}, {"ridge": {"folds": 10}, "comparison": "steiger"}],
    ids=["uncentred and pooled", "ten folds"],
)
def test_other_settings_hold_in_blocks(study, options):
    store = study.fit(all_pairs_up_to=100, partial_out=["other"], **options)
    assert set(store.table("best").query("roi == 'LOC' and model == 'net'")["best_layer"]) == {"late"}
    assert store.table("unique").set_index("layer")["unique"]["late"] > 0.3


def test_shuffled_labels_leave_no_effect_in_blocks(study):
    assert study.fit(shuffle=True, all_pairs_up_to=100).table("best").empty


def test_given_rdms_of_few_objects_stand_beside_those_in_blocks(tmp_path):
    study = Study(tmp_path, n_objects=120, n_views=1, n_subjects=2, as_rdms=True)
    study.fit = partial(study.fit, all_pairs_up_to=100)
    store = fit_rdms(tmp_path / "all", study, {"full": 120, "most": 90, "few": 20})
    late = {roi: own["models"]["net"]["layers"]["late"] for roi, own in store.attrs["metrics"].items()}
    assert min(own["unweighted"] for own in late.values()) > 0.5
    assert min(late["full"]["weighted"], late["most"]["weighted"]) > 0.5 and late["few"]["weighted"] is None
    assert any(note.startswith("few: has no weighted scores") for note in store.attrs["notes"])
