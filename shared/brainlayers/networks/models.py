"""Rebuilding the network that a model store describes."""

from dataclasses import dataclass

import torch
from safetensors.torch import load_file
from torch import nn

from brainlayers.networks.layer_store import Label
from brainlayers.networks.model_store import ModelStore, Recipe
from brainlayers.networks.own_models import build_own_model
from brainlayers.networks.paper_models import build_paper_model
from brainlayers.networks.taps import layer_shapes


@dataclass(frozen=True)
class Network:
    name: str
    description: str
    module: nn.Module
    recipe: Recipe
    device: torch.device
    shapes: dict[str, tuple[int, ...]]
    """Each layer's channels × … for one image, first layer first."""
    labels: list[Label]


def load_network(store: ModelStore, checkpoint: int | None = None) -> Network:
    """The final network, or the one at the step `checkpoint`, on a GPU if there is one."""
    module = _build(store.recipe)
    module.load_state_dict(load_file(store.weights(checkpoint)))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # Convolutions are faster with the channels last, but a user's own code may rely on the usual layout.
    layout = torch.preserve_format if store.recipe.source == "own" else torch.channels_last
    module.to(device, memory_format=layout)  # type: ignore[call-overload]
    shapes = layer_shapes(module.eval(), store.recipe, str(store.path))
    by_name = {label.name: shape for label, shape in shapes.items()}
    return Network(store.name, store.description, module, store.recipe, device, by_name, list(shapes))


def _build(recipe: Recipe) -> nn.Module:
    if recipe.source == "timm":
        # timm takes seconds to import.
        from brainlayers.networks.timm_models import build_timm_model

        return build_timm_model(recipe)
    return build_own_model(recipe) if recipe.source == "own" else build_paper_model(recipe)
