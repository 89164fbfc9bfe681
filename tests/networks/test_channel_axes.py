import pytest
import torch
from torch import nn
from torchvision.models.swin_transformer import SwinTransformer
from torchvision.ops import Permute

from brainlayers.core.errors import InputError
from brainlayers.networks.building.taps import layer_shapes, tap
from brainlayers.networks.model_store import Preprocessing, Recipe

SIDE = 4


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


def recipe(layers, size=SIDE, **more):
    preprocessing = Preprocessing(size=size, mean=(0,), std=(1,), interpolation="bilinear")
    return Recipe(source="own", architecture="", layers=layers, preprocessing=preprocessing, **more)


@pytest.mark.parametrize("n_images", [2, SIDE])
@pytest.mark.parametrize(
    ("channels", "rearrange"),
    [
        (SIDE, lambda x: x),
        (SIDE, lambda x: x.permute(0, 2, 3, 1)),
        (SIDE, lambda x: 2 * x.movedim(1, -1).contiguous().relu() / 2),
        (SIDE, lambda x: x.permute(0, 2, 3, 1).flatten(1, 2)),
        (SIDE**2, lambda x: x.flatten(2)),
        (SIDE**2, lambda x: x.flatten(2).mT.clone()),
        (5, lambda x: x.flatten(2)),
        (5, lambda x: x.flatten(2).transpose(1, 2).reshape(-1, SIDE, SIDE, 5)),
    ],
)
def test_channels_are_found_even_where_every_axis_has_one_length(channels, rearrange, n_images):
    network = nn.Sequential(nn.Conv2d(3, channels, 1), nn.ReLU(), Apply(rearrange))
    before, after = tap(network, recipe(["1", "2"]), torch.randn(n_images, 3, SIDE, SIDE)).values()
    assert torch.equal(before.flatten(2), after.flatten(2))


def test_each_layer_of_torchvisions_swin_has_its_own_layout():
    network = SwinTransformer([4, 4], embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=[4, 4])
    layers = ["features.0.0", "features.1", "features.3", "permute"]
    shapes = layer_shapes(network, recipe(layers, 32), "net")
    assert list(shapes.values()) == [(8, 8, 8), (8, 8, 8), (16, 4, 4), (16, 4, 4)]
    images = torch.randn(2, 3, 32, 32)
    first_block = list(tap(network, recipe(layers, 32), images).values())[1]
    torch.testing.assert_close(first_block, network.features[:2](images).permute(0, 3, 1, 2))


def test_a_stated_layout_wins_and_one_for_no_layer_is_refused():
    network = nn.Sequential(nn.Conv2d(3, 5, 1), Permute([0, 2, 3, 1]))
    shapes = layer_shapes(network, recipe(["0", "1"], channels={"0": "last", "1": "first"}), "net")
    assert list(shapes.values()) == [(SIDE, 5, SIDE), (SIDE, SIDE, 5)]
    with pytest.raises(InputError, match=r"net\.channels: '1' is not among the layers"):
        layer_shapes(network, recipe(["0"], channels={"1": "last"}), "net")
