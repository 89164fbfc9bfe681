"""What `make` leaves behind, against published values and the manual."""

import json
import re
import subprocess
import sys

import pytest

from brainlayers.api import Store
from brainlayers.report.metrics.files import flatten

pytestmark = pytest.mark.pipeline


def metrics(root, name):
    return json.loads((root / "metrics" / f"{name}.json").read_text())


def test_objects92_matches_values_computed_with_scipy_and_timm(root):
    area = metrics(root, "rsa/objects92")["IT"]
    assert (area["ceiling_lower"], area["ceiling_upper"]) == pytest.approx((0.372, 0.666), abs=0.005)
    for roi, expected in {
        "IT": [0.080, 0.146, 0.156, 0.232, 0.195],
        "EVC": [0.088, 0.136, 0.177, 0.172, 0.113],
        "monkey_IT": [0.206, 0.323, 0.333, 0.437, 0.362],
        "judgements": [0.111, 0.131, 0.124, 0.197, 0.235],
    }.items():
        layers = metrics(root, "rsa/objects92")[roi]["models"]["resnet18"]["layers"]
        assert [layer["unweighted"] for layer in layers.values()] == pytest.approx(expected, abs=0.02)


def test_metrics_are_scalars_and_say_when_they_are_simulated(root):
    files = list((root / "metrics").glob("*/*.json"))
    assert {"rsa", "categories", "decoding", "sensors"} <= {file.parent.name for file in files}
    for file in files:
        values = flatten(json.loads(file.read_text()))
        assert all(isinstance(value, str | int | float | None) for value in values.values())
        assert values.get("simulated", False) == file.stem.endswith("_sim")


def test_each_store_opens_as_the_manual_says(root):
    rows = re.findall(r'`(\S+\.zarr)` \| `store\.(\w+)\("(.+?)"\)`', (root / "docs/stores.md").read_text())
    assert len(rows) > 15
    for path, method, name in rows:
        opened = getattr(Store(root / "data" / path), method)(name)
        assert (
            opened.is_file() if method == "file" else (opened.shape[0] if method == "array" else len(opened))
        )


def test_a_second_run_has_nothing_to_do(root):
    status = subprocess.check_output([sys.executable, "-m", "dvc", "status", "--json"], cwd=root)
    assert [stage for stage, changes in json.loads(status).items() if changes != ["always changed"]] == []
