"""Any of timm's models, with its own preprocessing and a default choice of layers."""

import re

import timm
import torch
from torch import nn

from brainlayers.core.errors import InputError, listing, spelling_hint
from brainlayers.networks.model_settings import UNPUBLISHED, ModelSettings
from brainlayers.networks.model_store import Preprocessing, Recipe
from brainlayers.networks.published.timm_layers import default_layers

# What timm calls the factors on a branch: LayerScale, SkipInit, and a last normalisation's weight.
_GAIN = re.compile(r"(gamma|layer_scale)\w*|(ls|scale)_?\d?|weight|(skipinit_)?gain")
# LayerScale starts at 0.1 or less. A PReLU's slope, which is no gain, starts at 0.25.
_CLOSED = 0.2


def create_timm_model(settings: ModelSettings, place: str, fetch: bool = True) -> tuple[nn.Module, Recipe]:
    name = settings.architecture
    _check_name(name, settings.pretrained, f"{place}.architecture")
    torch.manual_seed(settings.seed)
    try:
        network = timm.create_model(name, pretrained=settings.pretrained and fetch)
    # Each of the hub's clients has its own errors.
    except Exception as error:
        raise InputError(
            f"{place}: {name} cannot be loaded with its weights ({error}). Check the name and the connection "
            "to the Hugging Face hub, or set pretrained to false for random weights."
        ) from error
    if not settings.pretrained:
        open_residual_branches(network)
    config = network.pretrained_cfg
    recipe = Recipe(
        source="timm",
        architecture=".".join(filter(None, [config["architecture"], config.get("tag")])),
        layers=settings.layers or default_layers(network),
        preprocessing=Preprocessing(
            size=settings.input_size or config["input_size"][-1],
            **{key: config[key] for key in ("mean", "std", "interpolation")},
        ),
        channels=settings.channels,
        epsilons={name: module.eps for name, module in network.named_modules() if _has_epsilon(module)},
    )
    return network, recipe


def build_timm_model(recipe: Recipe) -> nn.Module:
    network = timm.create_model(recipe.architecture)
    for name, module in network.named_modules():
        if name in recipe.epsilons:
            module.eps = recipe.epsilons[name]
    return network


@torch.no_grad()
def open_residual_branches(network: nn.Module) -> None:
    """Gains that start near zero become 1, and convolutions or dense layers of zeros get random weights.

    Many networks start each branch so. Untrained, every block would then only copy its input, and the
    network would be no control for its architecture.
    """
    for module in network.modules():
        for name, values in module.named_parameters(recurse=False):
            if name == "weight" and isinstance(module, nn.Conv1d | nn.Conv2d | nn.Linear):
                if not values.any():
                    nn.init.kaiming_normal_(values, nonlinearity="linear")
            elif _GAIN.fullmatch(name) and 0 <= values.min() == values.max() < _CLOSED:
                values.fill_(1)


def _has_epsilon(module: nn.Module) -> bool:
    return isinstance(getattr(module, "eps", None), float)


def _check_name(architecture: str, pretrained: bool, place: str) -> None:
    name = architecture.partition(".")[0]
    if not timm.is_model(architecture):
        hint = spelling_hint(name, [*timm.list_models(), *UNPUBLISHED])
        raise InputError(f"{place}: timm has no model '{architecture}'.{hint} See timm.list_models().")
    published = timm.list_pretrained(f"{name}.*")
    choices = f"Choose from {listing(published)}" if published else "Remove any part after the dot"
    try:
        config = timm.get_pretrained_cfg(architecture)
    except RuntimeError as error:
        raise InputError(f"{place}: timm has no weights named '{architecture}'. {choices}.") from error
    if pretrained and not (config and config.has_weights):
        raise InputError(f"{place}: {architecture} has no published weights. Set pretrained to false.")
