"""Putting a ready-made network into a model store."""

from safetensors.torch import save
from torch import nn

from brainlayers.core.store import StoreWriter
from brainlayers.networks.model_store import Recipe, describe_model, weights_name
from brainlayers.networks.taps import layer_shapes


def write_model(store: StoreWriter, network: nn.Module, recipe: Recipe, description: str, place: str) -> None:
    """Refuses a network whose layers cannot be tapped. `place` names its settings in errors."""
    layer_shapes(network, recipe, place)
    # safetensors refuses tensors that share memory, as tied weights do.
    weights = {name: tensor.cpu().contiguous().clone() for name, tensor in network.state_dict().items()}
    store.file(weights_name()).write_bytes(save(weights))
    describe_model(store, recipe, description)
