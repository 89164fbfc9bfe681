import numpy as np
import pytest
import torch
from pydantic import ValidationError

from brainlayers.core.store import write_store
from brainlayers.networks.building.recurrent import RecurrentCNN
from brainlayers.networks.building.train_settings import TrainSettings
from brainlayers.networks.extraction import all_activations
from brainlayers.networks.model_settings import ModelSettings
from brainlayers.networks.model_store import KIND, ModelStore
from brainlayers.networks.models import load_network
from brainlayers.networks.training.trained_models import write_trained_model
from brainlayers.numerics.depth.places import response_times


@torch.no_grad()
def test_each_area_responds_to_the_step_before(named_network, pictures):
    network = named_network("recurrent", width=0.1, input_size=32, steps=4)
    layers = {name: torch.tensor(values) for name, values in all_activations(network, pictures).items()}
    area = network.module.area2.cpu()
    drive = area.feedforward(layers["area1_t3"]) + area.lateral(layers["area2_t2"])
    np.testing.assert_allclose(layers["area2_t3"], area.norm(drive).relu(), atol=1e-4)
    times = response_times([label.module for label in network.labels])
    assert times.tolist() == [int(label.module[-1]) + label.step - 2 for label in network.labels]
    assert np.bincount(times).tolist() == [1, 2, 3, 3]


@torch.no_grad()
@pytest.mark.parametrize(("image_steps", "remembers"), [(1, False), (4, True)])
def test_without_lateral_weights_nothing_outlasts_the_image(image_steps, remembers):
    torch.manual_seed(0)
    network = RecurrentCNN(2, 0.1, steps=4, image_steps=image_steps)
    images = torch.randn(2, 3, 16, 16)
    assert not torch.allclose(*network(images))
    for area in (network.area1, network.area2, network.area3):
        area.lateral.weight.zero_()
    assert torch.allclose(*network(images)) != remembers


def test_it_learns_and_its_store_keeps_the_steps(stripes, tmp_path):
    settings = TrainSettings(
        images=str(stripes),
        architecture="recurrent",
        steps=4,
        width=0.1,
        image_size=44,
        crop_size=40,
        optimizer="adam",
        batch_size=8,
        epochs=10,
        checkpoints=2,
    )
    with write_store(tmp_path / "net.zarr", KIND) as writer:
        write_trained_model(writer, settings, tmp_path / "runs", "train_cnn.net")
    store = ModelStore(tmp_path / "net.zarr")
    assert store.checkpoints["accuracy"].iloc[-1] == 1
    assert "1 of 4 steps" in store.description
    assert list(load_network(store).shapes)[-3:] == ["area3_t2", "area2_t3", "area1_t4"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architecture": "resnet18", "steps": 4}, "only to recurrent"),
        ({"architecture": "recurrent"}, "no published weights"),
        ({"architecture": "recurrent", "pretrained": False, "image_steps": 7}, "at most steps, 6"),
    ],
)
def test_wrong_settings_are_explained(settings, message):
    with pytest.raises(ValidationError, match=message):
        ModelSettings(**settings)


@pytest.mark.pipeline
def test_the_default_network_is_far_above_chance(root):
    assert ModelStore(root / "data/derived/models/recurrent.zarr").checkpoints["accuracy"].iloc[-1] > 0.75
