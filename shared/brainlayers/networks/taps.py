"""Reading what a network's named modules put out."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import nn

from brainlayers.core.errors import InputError, listing, refuse, spelling_hint
from brainlayers.networks.model_store import Recipe


@torch.inference_mode()
def tap(network: nn.Module, recipe: Recipe, images: torch.Tensor) -> dict[str, torch.Tensor]:
    """Each layer's images × channels × …, in the order in which the network computes them.

    A module that runs several times gives the time steps `<layer>_t1`, `<layer>_t2` and so on.
    """
    calls: list[tuple[str, torch.Tensor]] = []

    def keep(layer: str, _module: nn.Module, _inputs: object, output: object) -> None:
        responses = _channels_first(_responses(layer, output, len(images)), recipe.channels_last)
        # A copy, because a later in-place ReLU would overwrite the original.
        calls.append((layer, responses.to(torch.float32, memory_format=torch.contiguous_format, copy=True)))

    with ExitStack() as hooks:
        for layer in dict.fromkeys(recipe.layers):
            hooks.enter_context(network.get_submodule(layer).register_forward_hook(partial(keep, layer)))
        network(images)
    names = _with_time_steps([layer for layer, _ in calls])
    refuse(
        f"The layer '{layer}' never runs when the network sees an image. Choose another."
        for layer in recipe.layers
        if all(layer != called for called, _ in calls)
    )
    return {name: responses for name, (_, responses) in zip(names, calls, strict=True)}


def layer_shapes(network: nn.Module, recipe: Recipe, place: str) -> dict[str, tuple[int, ...]]:
    """Each layer's shape for one image, or an error at `place` if the network cannot be tapped so."""
    known = sorted((name for name, _ in network.named_modules() if name), key=lambda name: name.count("."))
    refuse(
        f"{place}: there is no layer '{layer}'.{spelling_hint(layer, known)} The layers are "
        f"{listing(known, 300)}."
        for layer in recipe.layers
        if layer not in known
    )
    size = recipe.preprocessing.size
    device = next(network.parameters(), torch.empty(0)).device
    try:
        # With one image, a layer that puts tokens or time before the images would pass unnoticed.
        responses = tap(network.eval(), recipe, torch.zeros(2, 3, size, size, device=device))
    except InputError as error:
        raise InputError(*(f"{place}: {problem}" for problem in error.problems)) from error
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        raise InputError(
            f"{place}: the network fails on RGB images of {size} × {size} pixels ({error}). Check input_size."
        ) from error
    return {name: tuple(values.shape[1:]) for name, values in responses.items()}


def _responses(layer: str, output: object, n_images: int) -> torch.Tensor:
    # Recurrent and attention modules put their state after their output.
    first = output[0] if isinstance(output, tuple | list) and output else output
    if not isinstance(first, torch.Tensor) or first.shape[:1] != (n_images,):
        found = f"shape {tuple(first.shape)}" if isinstance(first, torch.Tensor) else type(first).__name__
        raise InputError(f"The layer '{layer}' gives {found}, not one row for each of {n_images} images.")
    return first


def _channels_first(responses: torch.Tensor, channels_last: bool) -> torch.Tensor:
    if responses.ndim == 1:
        return responses[:, None]
    # Three axes are a transformer's images × tokens × channels.
    return responses.movedim(-1, 1) if channels_last or responses.ndim == 3 else responses


def _with_time_steps(layers: Sequence[str]) -> list[str]:
    return [
        f"{layer}_t{layers[: call + 1].count(layer)}" if layers.count(layer) > 1 else layer
        for call, layer in enumerate(layers)
    ]
