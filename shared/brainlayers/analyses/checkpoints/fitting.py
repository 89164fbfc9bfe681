"""Fitting each checkpoint of a trained network to the brain, with the very code that fits the final one."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from brainlayers.core.store import write_store
from brainlayers.matching.layer_fits import Fitter, LayerFit
from brainlayers.networks.extraction import activations
from brainlayers.networks.layer_store import KIND, LayerStore, LayerWriter
from brainlayers.networks.model_store import ModelStore
from brainlayers.networks.models import load_network
from brainlayers.runtime.progress import progress


def fit_checkpoints(
    model: ModelStore, images: Mapping[str, Path], background: int, fitter: Fitter
) -> Iterator[list[LayerFit]]:
    """Each checkpoint's layers in turn, the untrained ones first. `images` maps stimulus IDs to files."""
    with TemporaryDirectory() as scratch:
        # One checkpoint at a time goes to disk, so neither their number nor the images' bounds the memory.
        path = Path(scratch, "layers.zarr")
        for step in progress(model.checkpoints["step"].tolist(), "Fitting checkpoints"):
            with write_store(path, KIND) as store:
                writer = LayerWriter(store, f"{model.name} at step {step}", model.description, list(images))
                for batch in activations(load_network(model, step), list(images.values()), background):
                    for layer, values in batch.items():
                        writer.append(layer, values)
            yield fitter.fit_models([LayerStore(path)])
