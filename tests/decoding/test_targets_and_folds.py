import numpy as np
import pandas as pd
import pytest

from brainlayers.numerics.decoder.folds import drift_proof_splits, persists, sharing_folds, stratified_splits
from brainlayers.numerics.decoder.generalization import Decoders
from brainlayers.numerics.decoder.targets import make_targets, to_target


def target(values, name="label"):
    return to_target(pd.Series(values, name=name))


@pytest.mark.parametrize(
    ("column", "values", "known", "classes"),
    [
        (["right", None, "left"], [True, False], [0, 2], ("left", "right")),
        ([True, False, None], [True, False], [0, 1], ("False", "True")),
        ([5, 4, 5], [True, False, True], [0, 1, 2], ("4", "5")),
        (["10", "", "9", "007"], ["10", "9", "007"], [0, 2, 3], ("007", "10", "9")),
        ([0.5, np.nan, 1.5, np.inf, 2], [0.5, 1.5, 2.0], [0, 2, 4], ()),
        (["NA", "007", "b"], ["NA", "007", "b"], [0, 1, 2], ("007", "NA", "b")),
    ],
)
def test_columns_become_booleans_amounts_or_classes(column, values, known, classes):
    found = target(column)
    assert np.flatnonzero(found.known).tolist() == known
    assert found.values[found.known].tolist() == values
    assert found.classes[:3] == classes


def test_columns_that_cannot_be_decoded_are_skipped_with_the_reason():
    table = pd.DataFrame(
        {
            "good": ["a", "b"] * 10,
            "rare": ["a"] * 16 + ["b"] * 4,
            "constant": 1.0,
            "empty": np.nan,
            "short": [*range(10), *[None] * 10],
            "mostly_zero": [0] * 18 + [1, 2],
        }
    )
    targets, skipped = make_targets(table, 5)
    assert [each.name for each in targets] == ["good"]
    reasons = {
        "rare": "'b' (4)",
        "constant": "same",
        "empty": "no trial",
        "short": "10 trials",
        "mostly_zero": "usual",
    }
    assert all(words in skipped[name] for name, words in reasons.items())


def test_stratified_folds_spread_each_class_and_are_shared_where_they_can_be():
    rng = np.random.default_rng(0)
    side, rare = rng.permutation(60) < 30, rng.permutation(60) < 5
    partly = np.where(np.arange(60) % 3, rng.random(60), np.nan)
    targets = [
        target(side, "side"),
        target(rare, "rare"),
        target(rng.random(60), "x"),
        target(partly, "partly"),
    ]
    splits = stratified_splits(targets, 5)
    assert [rare[test].sum() for _, test in splits["rare"].folds] == [1] * 5
    assert all(abs(side[test].sum() - 6) <= 1 for _, test in splits["side"].folds)
    assert np.array_equal(splits["partly"].fold_of < 0, np.isnan(partly))
    assert [list(values) for values, _ in sharing_folds(targets, splits)] == [
        ["side", "rare", "x"],
        ["partly"],
    ]


@pytest.mark.parametrize(
    ("labels", "n_runs", "n_blocks", "unit", "n_folds"),
    [
        (np.tile([0, 1], 60), 6, 12, "run", 5),
        (np.tile([0, 1], 60), 2, 8, "block", 5),
        (np.tile([0, 1], 60), 3, 3, "run", 3),
        (np.tile([0, 1], 60), 1, 1, "trial", 5),
        (np.tile([0, 1], 6).repeat(10), 6, 12, "run", 5),
        (np.tile([0, 1], 6).repeat(10), 1, 12, "stretch", 5),
        (np.tile([0, 1], 2).repeat(30), 4, 12, "stretch", 2),
        (np.repeat([0, 1], 60), 2, 12, "trial", 5),
        (np.sin(np.arange(120) / 9), 1, 1, "stretch", 5),
    ],
)
def test_folds_hold_out_the_largest_units_that_keep_every_class(labels, n_runs, n_blocks, unit, n_folds):
    groupings = {"run": np.arange(120) * n_runs // 120, "block": np.arange(120) * n_blocks // 120}
    split = drift_proof_splits([target(labels)], groupings, 5)["label"]
    assert (split.unit, len(split.folds)) == (unit, n_folds)
    assert all(len(np.unique(labels[test])) > 1 for _, test in split.folds)
    if unit in groupings:
        assert pd.Series(split.fold_of).groupby(groupings[unit]).nunique().max() == 1


def test_blocked_labels_persist_and_alternating_ones_do_not():
    assert persists(target(np.tile(["a", "b", "c"], 4).repeat(6)))
    assert not persists(target(np.tile([0, 1], 36)))


@pytest.mark.parametrize("n_runs", [1, 4])
def test_slow_drift_leaks_through_stratified_folds_but_not_the_default(n_runs):
    rng, default, paper = np.random.default_rng(0), [], []
    for _ in range(8):
        orders = [rng.permutation(16 // n_runs) % 2 for _ in range(n_runs)]
        label = target(np.repeat(orders, 10))
        data = rng.normal(size=(160, 20, 6)).cumsum(axis=0)
        by_run = drift_proof_splits([label], {"run": np.arange(160) * n_runs // 160}, 5)
        for scores, splits in ((default, by_run), (paper, stratified_splits([label], 5))):
            decoders = Decoders(data, {"label": label.values}, splits["label"].folds)
            scores.append(decoders.scores_by_fold()["label"].mean(axis=0))
    assert np.mean(paper) > 0.8
    assert np.mean(default) < 0.55
