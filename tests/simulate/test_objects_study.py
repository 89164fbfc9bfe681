import json

import numpy as np
import pytest

from brainlayers.core.errors import InputError
from brainlayers.core.store import write_store
from brainlayers.examples.objects_sim.settings import ObjectStudySettings, PlantedArea
from brainlayers.examples.objects_sim.study import write_study
from brainlayers.examples.objects_sim.subject import TRUTH
from brainlayers.networks.extraction import all_activations
from brainlayers.networks.model_settings import ModelSettings
from brainlayers.networks.model_store import KIND, ModelStore
from brainlayers.networks.models import load_network
from brainlayers.networks.named_models import create_model
from brainlayers.networks.saving import write_model
from brainlayers.study.files.stimuli import image_paths, read_stimuli
from tests.helpers import contents

AREAS = {area: PlantedArea(layer=f"pool{n}", amplitude=1) for n, area in enumerate(["v1", "v2", "loc"], 1)}
TINY = ObjectStudySettings(subjects=1, exemplars=1, views=1, repeats=2, retinotopy_cycles=3, **AREAS)


@pytest.fixture
def model(tmp_path):
    settings = ModelSettings(architecture="ventral", pretrained=False, width=0.25, input_size=72)
    with write_store(tmp_path / "model.zarr", KIND) as store:
        write_model(store, *create_model(settings, "model"), "model")
    return tmp_path / "model.zarr"


def test_a_study_is_made_of_its_networks_units_and_is_the_same_every_time(model, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for out in (first, second):
        write_study("mine", model, TINY, out)
    assert json.loads((first / "dataset_description.json").read_text())["Simulated"]
    assert contents(first) == contents(second)

    layers = all_activations(load_network(ModelStore(model)), image_paths(read_stimuli(first), first))
    for area, planted in TINY.planted.items():
        voxels, units = (
            np.load(first / TRUTH / "sub-01" / f"{area}.npy"),
            layers[planted.layer].reshape(8, -1),
        )
        voxels, units = (values / np.linalg.norm(values, axis=0).clip(1e-20) for values in (voxels, units))
        np.testing.assert_allclose((voxels.T @ units).max(axis=1), 1, atol=1e-6)


def test_a_wrong_layer_is_refused_with_the_right_ones(model, tmp_path):
    settings = TINY.model_copy(update={"loc": PlantedArea(layer="pool4", amplitude=1)})
    with pytest.raises(InputError, match=r"no layer 'pool4'.*pool3"):
        write_study("mine", model, settings, tmp_path / "study")
    assert not (tmp_path / "study").exists()
