"""Rebuilding the network that a model store describes."""

from dataclasses import dataclass

import torch
from safetensors.torch import load_file
from torch import nn

from brainlayers.core.errors import InputError, listing
from brainlayers.networks.building.paper_models import build_paper_model
from brainlayers.networks.building.probe import differing, sample
from brainlayers.networks.building.taps import probe
from brainlayers.networks.layer_store import Label
from brainlayers.networks.model_store import ModelStore, Recipe
from brainlayers.networks.own.models import build_own_model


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
    """Rebuild a stored network, ready to be shown images, on a GPU if there is one.

    `checkpoint` is a `step` of `store.checkpoints`; by default, the final weights are loaded.
    Returns the torch module, with the names and shapes of its layers.
    """
    module = _build(store.recipe)
    module.load_state_dict(load_file(store.weights(checkpoint)))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # Convolutions are faster with the channels last, but a user's own code may rely on the usual layout.
    layout = torch.preserve_format if store.recipe.source == "own" else torch.channels_last
    module.to("cpu", memory_format=layout)  # type: ignore[call-overload]
    # Before moving to a GPU, which rounds more coarsely.
    responses = probe(module, store.recipe, str(store.path))
    _require_the_same(store, sample(responses))
    shapes = {label.name: tuple(values.shape[1:]) for label, values in responses.items()}
    module.to(device)
    return Network(store.name, store.description, module, store.recipe, device, shapes, list(responses))


def _require_the_same(store: ModelStore, rebuilt: dict[str, torch.Tensor]) -> None:
    # train_cnn's networks were never loaded: they are built from their recipe from the start.
    if "probe" in store.attrs and (layers := differing(load_file(store.file(store.attrs["probe"])), rebuilt)):
        raise InputError(
            f"{store.path}: rebuilt from its weights, the network responds otherwise than when it was "
            f"loaded, in {listing(layers)}. If torch or timm has changed since, load it again with "
            "`dvc repro -f`. In your own network, keep whatever is drawn at random among the weights, with "
            "register_buffer."
        )


def _build(recipe: Recipe) -> nn.Module:
    if recipe.source == "timm":
        # timm takes seconds to import.
        from brainlayers.networks.published.timm_models import build_timm_model

        return build_timm_model(recipe)
    return build_own_model(recipe) if recipe.source == "own" else build_paper_model(recipe)
