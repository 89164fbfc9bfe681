"""Streaming a network's responses into a layer store, pooled only if they would not fit."""

from collections.abc import Iterable, Mapping
from math import prod
from pathlib import Path

import torch

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.core.store import StoreWriter
from brainlayers.networks.extraction import activations
from brainlayers.networks.extraction_settings import ExtractionSettings
from brainlayers.networks.layer_store import LayerWriter
from brainlayers.networks.models import Network
from brainlayers.runtime.limits import require_disk

Shape = tuple[int, ...]


def write_layers(
    store: StoreWriter, out: Path, network: Network, images: Mapping[str, Path], settings: ExtractionSettings
) -> None:
    """`images` is by stimulus ID, and `out` is where the store will lie."""
    grid = largest_grid(network.shapes.values(), len(images), settings.max_gb)
    shapes = {layer: _pooled_shape(shape, grid) for layer, shape in network.shapes.items()}
    remedy = "Lower extract_layers.max_gb, or make room."
    require_disk(_n_bytes(shapes.values(), len(images)), out, f"Storing {network.name}'s layers", remedy)
    pooled = {layer: shape[1:] for layer, shape in shapes.items() if shape != network.shapes[layer]}
    note = f"; {', '.join(pooled)} averaged down to {grid} positions a side" if pooled else ""
    writer = LayerWriter(store, network.name, network.description + note, list(images), network.labels)
    store.attrs.update(pooled=pooled, preprocessing=network.recipe.preprocessing.model_dump())
    for batch in activations(network, list(images.values()), settings.background):
        for layer, values in batch.items():
            writer.append(layer, _average(values, pooled[layer]) if layer in pooled else values)


def largest_grid(shapes: Iterable[Shape], n_images: int, max_gb: float) -> int:
    """The most positions along an axis that the layers can keep, if they are to take `max_gb` or less."""
    shapes = list(shapes)
    for grid in range(max(max(shape[1:], default=1) for shape in shapes), 0, -1):
        n_bytes = _n_bytes([_pooled_shape(shape, grid) for shape in shapes], n_images)
        if n_bytes <= max_gb * 1e9:
            return grid
    raise InputError(
        f"The layers of {n_images} images take {n_bytes / 1e9:.3g} GB even when averaged over all positions, "
        f"and extract_layers.max_gb is {max_gb:g}. Raise it, or choose fewer layers."
    )


def _pooled_shape(shape: Shape, grid: int) -> Shape:
    return (shape[0], *(min(length, grid) for length in shape[1:]))


def _n_bytes(shapes: Iterable[Shape], n_images: int) -> int:
    return 4 * n_images * sum(map(prod, shapes))


def _average(values: Array, grid: Shape) -> Array:
    return torch.nn.functional.interpolate(torch.from_numpy(values), grid, mode="area").numpy()
