import json
from pathlib import Path

import pytest

from brainlayers.core.store import Store, write_store
from brainlayers.report.metrics.conclusions import Change, as_markdown, changed_conclusions
from brainlayers.report.metrics.files import write_metrics
from brainlayers.study.files.parts import Part


def result(path, metrics, intervals):
    with write_store(path, "sensors", [Part(Path("index.json"), "toy", path, simulated=True)]) as store:
        store.attrs.update(metrics=metrics, intervals=intervals)
    return Store(path)


def test_a_studys_stores_merge_into_one_rounded_file(tmp_path):
    results = {
        "toy/sensors/a": result(
            tmp_path / "a", {"a": {"r": 0.12345, "p": 0.00012345}}, {"a": {"r": [0.1001, 0.2]}}
        ),
        "toy/sensors/b": result(tmp_path / "b", {"b": {"r": float("nan"), "peak_ms": 99.897}}, {}),
    }
    write_metrics(
        results, result(tmp_path / "card", {}, {}), tmp_path / "metrics", tmp_path / "intervals.json"
    )
    assert json.loads((tmp_path / "metrics/sensors/toy.json").read_text()) == {
        "a": {"r": 0.123, "p": 0.000123},
        "b": {"r": None, "peak_ms": 99.9},
        "simulated": True,
    }
    assert json.loads((tmp_path / "metrics/scorecard.json").read_text()) == {}
    assert json.loads((tmp_path / "intervals.json").read_text()) == {"sensors/toy.json:a.r": [0.1, 0.2]}


@pytest.mark.parametrize(
    ("key", "old", "new", "reason"),
    [
        ("IT.best_layer", "layer3", "layer4", "best layer changed"),
        ("IT.best_layer", "layer3", None, "best layer changed"),
        ("IT.p", 0.01, 0.2, "no longer significant"),
        ("IT.p_within_category", None, 0.01, "now significant"),
        ("IT.p", 0.01, 0.04, None),
        ("IT.weighted", 0.2, 0.29, None),
        ("IT.weighted", 0.2, 0.05, "left its interval, 0.1 to 0.3"),
        ("IT.weighted", 0.2, None, "no longer computed"),
    ],
)
def test_only_changed_conclusions_are_reported(key, old, new, reason):
    diff = {"metrics/rsa/toy.json": {key: {"old": old, "new": new}}}
    changes = changed_conclusions(diff, {"rsa/toy.json:IT.weighted": [0.1, 0.3]})
    assert [change.reason for change in changes] == ([reason] if reason else [])


def test_labels_stay_text_in_markdown():
    row = as_markdown([Change("rsa/toy", "<b>|@lab.best_layer", "a", "[x](y)", "changed")]).splitlines()[-1]
    assert row.count("|") == 6
    assert "best_layer" in row
    assert not set("<@[") & set(row)
