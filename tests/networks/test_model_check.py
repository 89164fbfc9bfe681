import subprocess
import sys

import pytest
import timm
import torch

from brainlayers.core.errors import InputError
from brainlayers.networks.building.train_settings import TrainSettings
from brainlayers.networks.check import check_model, surely_in_timm
from brainlayers.networks.model_settings import ModelSettings, OwnModelSettings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (ModelSettings(architecture="resnet_18"), "Did you mean 'resnet18'"),
        (ModelSettings(architecture="resnet18.a9_in1k", pretrained=False), "Choose from resnet18.a1_in1k"),
        (ModelSettings(architecture="mvitv2_small_cls"), "has no published weights"),
        (ModelSettings(architecture="test_vit", input_size=8), "fails on RGB images"),
        (ModelSettings(architecture="ventral", pretrained=False, input_size=20), "fails on RGB images"),
        (TrainSettings(images="any.zip", layers=["pool4"]), "no layer 'pool4'"),
    ],
)
def test_a_model_that_cannot_be_made_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        check_model(settings, "models.net")


def test_layers_that_would_lie_within_each_other_are_named(tmp_path):
    (tmp_path / "net.py").write_text(
        "from collections import OrderedDict\nfrom torch import nn\n"
        "def make(): return nn.Sequential(OrderedDict({'V1': nn.ReLU(), 'V1/V2': nn.Tanh()}))"
    )
    torch.save({}, tmp_path / "net.pt")
    files = {"code": str(tmp_path / "net.py"), "weights": str(tmp_path / "net.pt")}
    with pytest.raises(InputError, match="'V1' and 'V1/V2' cannot both be stored"):
        check_model(OwnModelSettings(**files, factory="make", layers=["V1", "V1/V2"]), "own")


def test_the_quick_check_vouches_only_for_what_timm_has():
    names = [*timm.list_models(), *timm.list_models(include_tags=True)]
    vouched = [name for name in names if surely_in_timm(name, pretrained=True)]
    assert len(vouched) > len(names) / 2
    assert [name for name in vouched if not timm.get_pretrained_cfg(name).has_weights] == []


def test_sound_models_are_checked_and_their_files_listed_without_torch():
    code = """
import sys
from brainlayers.networks.training import class_folders
from brainlayers.networks.own import files as own_files
from brainlayers.networks.check import ModelSettings, check_model
from brainlayers.examples.rendering.fonts import search as font_search
check_model(ModelSettings(architecture="resnet18.a1_in1k"), "")
check_model(ModelSettings(architecture="ventral", pretrained=False, input_size=72), "")
print({"torch", "timm", "matplotlib", "pandas"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
