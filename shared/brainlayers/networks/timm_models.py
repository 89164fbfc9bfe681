"""Any of timm's models, with its own preprocessing and a default choice of layers."""

from typing import cast

import numpy as np
import timm
import torch
from torch import nn

from brainlayers.core.errors import InputError, spelling_hint
from brainlayers.networks.model_settings import UNPUBLISHED, ModelSettings
from brainlayers.networks.model_store import Preprocessing, Recipe

_MOST_DEFAULT_LAYERS = 6


def create_timm_model(settings: ModelSettings, place: str) -> tuple[nn.Module, Recipe]:
    name = settings.architecture
    if not timm.is_model(name):
        hint = spelling_hint(name.split(".")[0], [*timm.list_models(), *UNPUBLISHED])
        raise InputError(f"{place}.architecture: timm has no model '{name}'.{hint} See timm.list_models().")
    torch.manual_seed(settings.seed)
    try:
        network = timm.create_model(name, pretrained=settings.pretrained)
    # Each of the hub's clients has its own errors.
    except Exception as error:
        raise InputError(
            f"{place}: {name} cannot be loaded with its weights ({error}). Check the name and the connection "
            "to the Hugging Face hub, or set pretrained to false for random weights."
        ) from error
    if not settings.pretrained:
        _open_residual_branches(network)
    config = network.pretrained_cfg
    recipe = Recipe(
        source="timm",
        architecture=".".join(filter(None, [config["architecture"], config.get("tag")])),
        layers=settings.layers or default_layers(network),
        preprocessing=Preprocessing(
            size=settings.input_size or config["input_size"][-1],
            **{key: config[key] for key in ("mean", "std", "interpolation")},
        ),
        channels_last=getattr(network, "output_fmt", None) == "NHWC",
    )
    return network, recipe


def build_timm_model(recipe: Recipe) -> nn.Module:
    return timm.create_model(recipe.architecture)


def default_layers(network: nn.Module) -> list[str]:
    """The end of each stage, or evenly spaced blocks where there are many; for VGG, its dense layers too."""
    if isinstance(network, timm.models.VGG):
        pools = [name for name, module in network.named_modules() if isinstance(module, nn.MaxPool2d)]
        return [*pools, "pre_logits.act1", "pre_logits.act2"]
    stages = [stage["module"] for stage in cast(list[dict[str, str]], network.feature_info)]
    if isinstance(network, timm.models.ResNet):
        stages[0] = "maxpool"
    count = min(len(stages), _MOST_DEFAULT_LAYERS)
    return [stages[round(position)] for position in np.linspace(0, len(stages) - 1, count)]


def _open_residual_branches(network: nn.Module) -> None:
    # timm starts each residual branch at zero, which would make an untrained stage a copy of the one before.
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d) and module.affine and not module.weight.any():
            nn.init.ones_(module.weight)
