"""The results of `make`, against known values and planted truth."""

import numpy as np
import pytest

from brainlayers.core.store import Store
from brainlayers.networks.extraction import all_activations
from brainlayers.networks.model_store import ModelStore
from brainlayers.networks.models import load_network
from brainlayers.rsa.rdms import condensed
from brainlayers.rsa.weighted import score_layer
from brainlayers.study.stimuli import image_paths, read_stimuli

pytestmark = pytest.mark.pipeline


def metrics(root, study):
    return Store(root / "data" / "results" / study / "rsa.zarr").attrs["metrics"]


def test_objects92_matches_the_values_from_scipy_and_timm(root):
    it = metrics(root, "objects92")["IT"]
    assert [it["ceiling_lower"], it["ceiling_upper"]] == pytest.approx([0.372, 0.666], abs=0.005)
    scores = [layer["unweighted"] for layer in it["models"]["resnet18"]["layers"].values()]
    assert scores == pytest.approx([0.085, 0.056, 0.139, 0.182, 0.168], abs=0.02)


@pytest.mark.parametrize(("roi", "planted"), [("V1", "pool1"), ("V2", "pool2"), ("LOC", "pool3")])
def test_objects_sim_recovers_each_planted_layer(root, roi, planted):
    ventral = metrics(root, "objects_sim")[roi]["models"]["ventral"]
    assert ventral["best_unweighted_layer"] == planted
    assert planted in [ventral["best_layer"], *ventral["tied_layers"].split(", ")]


def test_objects_sim_has_no_fit_in_its_undriven_roi(root):
    for model in metrics(root, "objects_sim")["undriven"]["models"].values():
        assert model["best_layer"] is None
        assert all(layer["p"] > 0.05 for layer in model["layers"].values())


def test_cichy92_shows_the_hierarchy_on_held_out_objects(root, reference):
    folder = reference / "data" / "cichy92"
    network = load_network(ModelStore(root / "data" / "derived" / "models" / "resnet18.zarr"))
    layers = all_activations(network, image_paths(read_stimuli(folder), folder), 128)
    brains = [condensed(np.load(folder / "rdms" / f"{roi}.npz")["Net_RDM"]) for roi in ("EVC", "IT")]
    unweighted, (evc, it) = np.transpose([score_layer(x, np.arange(92), brains) for x in layers.values()])
    expected = [[0.023, -0.093, 0.035, 0.065, 0.101], [0.037, -0.041, 0.054, 0.129, 0.169]]
    np.testing.assert_allclose(unweighted, expected, atol=0.02)
    assert evc.argmax() < it.argmax() and evc.max() >= 0.21 and it.max() >= 0.24
