"""A user's own network: a factory in a Python file, and a file of weights."""

import hashlib
import importlib.util
import pickle
import sys
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from brainlayers.core.errors import InputError, listing
from brainlayers.networks.model_settings import OwnModelSettings, check_own_model
from brainlayers.networks.model_store import Preprocessing, Recipe

_MODULE_NAME = "brainlayers_own_model"
_STATE_KEYS = ("state_dict", "model_state_dict", "model")


def create_own_model(settings: OwnModelSettings, place: str) -> tuple[nn.Module, Recipe]:
    check_own_model(settings, place)
    recipe = Recipe(
        source="own",
        architecture=settings.factory,
        arguments=settings.arguments,
        code=settings.code,
        code_hash=_hash(Path(settings.code)),
        layers=settings.layers,
        preprocessing=Preprocessing(
            size=settings.input_size,
            mean=settings.mean,
            std=settings.std,
            interpolation=settings.interpolation,
        ),
    )
    network = build_own_model(recipe)
    try:
        network.load_state_dict(read_weights(Path(settings.weights)))
    except RuntimeError as error:
        raise InputError(
            f"{place}: {settings.weights} does not fit the network that {settings.factory} makes. Check "
            f"factory and arguments. {error}"
        ) from error
    return network, recipe


def build_own_model(recipe: Recipe) -> nn.Module:
    """Runs the user's file where it lies. A store holds no code, only the file's path and hash."""
    code, name = Path(recipe.code), recipe.architecture
    if not code.is_file() or _hash(code) != recipe.code_hash:
        raise InputError(f"{code} has changed or moved since the model was stored. Run `dvc repro`.")
    try:
        definitions = _run(code)
        if not callable(definitions.get(name)):
            defined = [key for key, value in definitions.items() if callable(value)]
            raise NameError(f"there is no '{name}' among {listing(defined)}")
        network = definitions[name](**recipe.arguments)  # type: ignore[operator]
    except Exception as error:
        raise InputError(f"{code}: making the network failed ({type(error).__name__}: {error}).") from error
    if not isinstance(network, nn.Module):
        raise InputError(
            f"{code}: {name} gave a {type(network).__name__}, but should give a torch.nn.Module."
        )
    return network


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """A state dict, bare or within a training checkpoint. Nothing in the file is ever executed."""
    try:
        is_safetensors = path.suffix.lower() == ".safetensors"
        state = load_file(path) if is_safetensors else torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, OSError, EOFError, LookupError) as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors, and pickled objects are never run. Save the "
            "weights alone: torch.save(network.state_dict(), path)."
        ) from error
    if isinstance(state, dict):
        state = next((state[key] for key in _STATE_KEYS if isinstance(state.get(key), dict)), state)
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise InputError(f"{path} should hold a state dict, bare or under {listing(_STATE_KEYS)}.")
    if all(str(name).startswith("module.") for name in state):
        # Saved from inside DataParallel.
        return {name.removeprefix("module."): tensor for name, tensor in state.items()}
    return state


def _run(code: Path) -> dict[str, object]:
    # As for a script, the file may import its neighbours.
    sys.path.append(str(code.absolute().parent))
    spec = importlib.util.spec_from_file_location(_MODULE_NAME, code)
    assert spec and spec.loader
    module = sys.modules[_MODULE_NAME] = importlib.util.module_from_spec(spec)
    # Whatever the file draws at random, and does not keep among its weights, is the same each time.
    torch.manual_seed(0)
    spec.loader.exec_module(module)
    return vars(module)


def _hash(code: Path) -> str:
    return hashlib.sha256(code.read_bytes()).hexdigest()
