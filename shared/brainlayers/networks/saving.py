"""Storing a ready-made network, with a sample of its responses by which a rebuilt one is recognised."""

from collections.abc import Mapping

import torch
from safetensors.torch import load_file, save
from torch import nn

from brainlayers.core.errors import InputError, listing
from brainlayers.core.store import StoreWriter
from brainlayers.networks.building.taps import probe
from brainlayers.networks.layer_store import Label
from brainlayers.networks.model_store import ModelStore, Recipe, describe_model, weights_name

_PROBE_FILE = "probe.safetensors"
_UNITS = 512
# As a share of the responses' length. Processors differ by far less, and another epsilon by far more.
_TOLERANCE = 1e-3


def write_model(store: StoreWriter, network: nn.Module, recipe: Recipe, description: str, place: str) -> None:
    """Refuses a network whose layers cannot be tapped. `place` names its settings in errors."""
    store.file(_PROBE_FILE).write_bytes(save(_sample(probe(network.cpu(), recipe, place))))
    # safetensors refuses tensors that share memory, as tied weights do.
    weights = {name: tensor.cpu().contiguous().clone() for name, tensor in network.state_dict().items()}
    store.file(weights_name()).write_bytes(save(weights))
    describe_model(store, recipe, description)
    store.attrs["probe"] = _PROBE_FILE


def require_the_same(store: ModelStore, responses: Mapping[Label, torch.Tensor]) -> None:
    """Refuse a rebuilt network whose `responses` to `probe` disagree with the stored sample."""
    # train_cnn's networks were never loaded: they are built from their recipe from the start.
    if "probe" not in store.attrs:
        return
    stored, rebuilt = load_file(store.file(store.attrs["probe"])), _sample(responses)
    same = {name for name in stored.keys() & rebuilt.keys() if _close(stored[name], rebuilt[name])}
    if layers := [name for name in rebuilt | stored if name not in same]:
        raise InputError(
            f"{store.path}: rebuilt from its weights, the network responds otherwise than when it was "
            f"loaded, in {listing(layers)}. If torch or timm has changed since, load it again with "
            "`dvc repro -f`. In your own network, keep whatever is drawn at random among the weights, with "
            "register_buffer."
        )


def _sample(responses: Mapping[Label, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Evenly spaced values of each layer, by its name."""
    return {
        label.name: values.flatten()[torch.arange(_UNITS) * values.numel() // _UNITS]
        for label, values in responses.items()
    }


def _close(first: torch.Tensor, second: torch.Tensor) -> bool:
    first, second = first.nan_to_num().double(), second.nan_to_num().double()
    return bool((first - second).norm() <= _TOLERANCE * first.norm())
