import numpy as np
import pytest
import timm
import torch

from brainlayers.core.errors import InputError
from brainlayers.core.params import validate
from brainlayers.networks.extraction import all_activations
from brainlayers.networks.model_settings import ModelSettings
from brainlayers.networks.timm_models import default_layers

STAGES = ["conv1", "norm1", "pool1", "conv2", "norm2", "pool2", "conv3", "conv4", "conv5", "norm3", "pool3"]


def test_every_stage_of_the_ventral_network_can_be_tapped_and_comes_in_order(named_network):
    network = named_network("ventral", width=0.125, layers=STAGES[::-1])
    assert list(network.shapes) == STAGES
    assert [network.shapes[f"pool{number}"] for number in (1, 2, 3)] == [
        (12, 27, 27),
        (32, 13, 13),
        (48, 6, 6),
    ]
    assert "untrained" in network.description


@pytest.mark.parametrize("architecture", ["ventral", "test_resnet"])
def test_the_seed_fixes_an_untrained_network(named_network, pictures, architecture):
    first, again, other = (
        list(all_activations(named_network(architecture, input_size=48, seed=seed), pictures).values())[-1]
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_an_untrained_residual_stage_is_no_copy_of_its_input(named_network, pictures):
    layers = all_activations(named_network("resnet18", input_size=32), pictures)
    assert list(layers) == ["maxpool", "layer1", "layer2", "layer3", "layer4"]
    assert not np.allclose(layers["maxpool"], layers["layer1"])


@pytest.mark.parametrize(
    ("architecture", "count", "last"),
    [
        ("vgg16", 7, "pre_logits.act2"),
        ("vgg19", 7, "pre_logits.act2"),
        ("resnet50", 5, "layer4"),
        ("legacy_xception", 5, "act4"),
        ("inception_v3", 5, "Mixed_7c"),
        ("mobilenetv1_100", 5, "blocks.4"),
        ("vit_base_patch16_224", 6, "blocks.11"),
    ],
)
def test_each_architecture_has_default_layers_that_reach_its_end(architecture, count, last):
    with torch.device("meta"):
        network = timm.create_model(architecture)
    layers = default_layers(network)
    assert (len(set(layers)), layers[-1]) == (count, last)
    assert set(layers) <= dict(network.named_modules()).keys()


def test_a_transformers_layers_have_their_channels_first(named_network):
    network = named_network("test_vit")
    assert set(network.shapes.values()) == {(network.module.embed_dim, 101)}


@pytest.mark.parametrize(
    ("architecture", "settings", "message"),
    [
        ("resnet_18", {}, "Did you mean 'resnet18'"),
        ("resnet18.no_such_weights", {"pretrained": True}, "cannot be loaded"),
        ("test_resnet", {"layers": ["layer5"]}, "no layer 'layer5'.* conv1, .*layer4, .*layer1.0"),
        ("test_vit", {"input_size": 8}, "fails on RGB images of 8 × 8"),
        ("ventral", {"input_size": 20}, "fails on RGB images of 20 × 20"),
    ],
)
def test_a_model_that_cannot_be_made_says_why(named_network, tmp_path, architecture, settings, message):
    with pytest.raises(InputError, match=message):
        named_network(architecture, **settings)
    assert not (tmp_path / "net.zarr").exists()


def test_a_failed_download_is_an_error_not_an_untrained_network(named_network, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", offline)
    with pytest.raises(InputError, match=r"cannot be loaded with its weights \(no route"):
        named_network("test_resnet", pretrained=True)


@pytest.mark.parametrize("settings", [{"architecture": "ventral"}, {"architecture": "vgg16", "width": 0.5}])
def test_settings_that_would_be_ignored_are_refused(settings):
    with pytest.raises(InputError, match="ventral"):
        validate(settings, ModelSettings, "models.net")
