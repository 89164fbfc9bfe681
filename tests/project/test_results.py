"""What `make` leaves behind, against published values and the manual."""

import json
import re
import subprocess
import sys

import pytest

from brainlayers.api import Store
from brainlayers.results.metrics import flatten

pytestmark = pytest.mark.pipeline


def metrics(root, name):
    return json.loads((root / "metrics" / f"{name}.json").read_text())


def test_objects92_matches_values_computed_with_scipy_and_timm(root):
    area = metrics(root, "rsa/objects92")["IT"]
    assert (area["ceiling_lower"], area["ceiling_upper"]) == pytest.approx((0.372, 0.666), abs=0.005)
    scores = {name: layer["unweighted"] for name, layer in area["models"]["resnet18"]["layers"].items()}
    expected = {"maxpool": 0.085, "layer1": 0.056, "layer2": 0.139, "layer3": 0.182, "layer4": 0.168}
    assert scores == pytest.approx(expected, abs=0.02)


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
    assert json.loads(status) == {}
