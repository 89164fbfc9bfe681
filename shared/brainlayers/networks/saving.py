"""Putting a ready-made network into a model store."""

from safetensors.torch import save
from torch import nn

from brainlayers.core.store import StoreWriter
from brainlayers.networks.building.probe import sample
from brainlayers.networks.building.taps import probe
from brainlayers.networks.model_store import PROBE_FILE, Recipe, describe_model, weights_name


def write_model(store: StoreWriter, network: nn.Module, recipe: Recipe, description: str, place: str) -> None:
    """Refuses a network whose layers cannot be tapped. `place` names its settings in errors."""
    store.file(PROBE_FILE).write_bytes(save(sample(probe(network.cpu(), recipe, place))))
    # safetensors refuses tensors that share memory, as tied weights do.
    weights = {name: tensor.cpu().contiguous().clone() for name, tensor in network.state_dict().items()}
    store.file(weights_name()).write_bytes(save(weights))
    describe_model(store, recipe, description)
    store.attrs["probe"] = PROBE_FILE
