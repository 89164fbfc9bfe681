"""The store of a network's responses to a study's stimuli. Reading it needs no torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing
from brainlayers.core.store import Store, StoreWriter

KIND = "layers"
SKIPPED_FILE = "skipped.json"
"""Beside the controls' stores: those that could not be made, with the reasons."""
_CHUNK_POSITIONS = 2**14
_BLOCK_VALUES = 2**25


@dataclass(frozen=True)
class Label:
    """Whose response a layer is. The layers of one `module` are the same units, at `step` 1, 2 and so on."""

    name: str
    module: str
    step: int


@dataclass(frozen=True)
class Layer:
    """One layer on disk, with its rows in the order that the reader asked for."""

    name: str
    values: zarr.Array[Any]
    rows: Array
    module: str | None = None
    """Layers that share it are the same units at different times. None for a layer that has its own."""
    step: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """channels × …, for one stimulus."""
        return self.values.shape[1:]

    def blocks(self, max_values: int = _BLOCK_VALUES) -> Iterator[Array]:
        """stimuli × channels × positions, float32, a run of channels at a time."""
        n_stimuli, n_channels = self.values.shape[:2]
        chunk = self.values.chunks[1]
        fitting = max(1, max_values // (n_stimuli * prod(self.shape[1:])))
        # Whole chunks are read, or each would be decoded again for every block within it.
        step = max(fitting // chunk, 1) * chunk
        for start in range(0, n_channels, step):
            read = np.asarray(self.values[:, start : start + step])
            for first in range(0, read.shape[1], fitting):
                block = read[:, first : first + fitting]
                yield block.reshape(n_stimuli, block.shape[1], -1)[self.rows]


class LayerStore(Store):
    def __init__(self, path: Path) -> None:
        super().__init__(path, KIND)
        self.model: str = self.attrs["model"]
        self.description: str = self.attrs["description"]
        self.stimuli: list[str] = self.attrs["stimuli"]
        self.layer_names: list[str] = self.attrs["layers"]

    @property
    def modules(self) -> list[tuple[str, str]]:
        """Each layer's name with its module's, in the order of computing."""
        return [(layer.name, layer.module or layer.name) for layer in self.layers(self.stimuli)]

    def layers(self, stimuli: Sequence[str]) -> list[Layer]:
        """Every layer, first to last, joined to `stimuli` by ID."""
        row_of = {stimulus: row for row, stimulus in enumerate(self.stimuli)}
        if missing := [stimulus for stimulus in stimuli if stimulus not in row_of]:
            raise InputError(f"{self.path} has no response to {listing(missing)}. Add them to stimuli.tsv.")
        rows = np.array([row_of[stimulus] for stimulus in stimuli])
        labels = self.attrs.get("labels", {})
        return [
            Layer(name, self.array(f"layers/{name}"), rows, **labels.get(name, {}))
            for name in self.layer_names
        ]


class LayerWriter:
    """Streams batches of responses into a store of `KIND`, in the order of `stimuli`.

    `description` says what the model is, in words fit for the report. Without `labels`, each layer is a
    module that ran once.
    """

    def __init__(
        self,
        store: StoreWriter,
        model: str,
        description: str,
        stimuli: Sequence[str],
        labels: Sequence[Label] = (),
    ) -> None:
        self._store = store
        self._n_stimuli = len(stimuli)
        self._arrays: dict[str, zarr.Array[Any]] = {}
        self._filled: dict[str, int] = {}
        store.attrs.update(model=model, description=description, stimuli=list(stimuli), layers=[])
        store.attrs["labels"] = {label.name: {"module": label.module, "step": label.step} for label in labels}

    def append(self, layer: str, batch: Array) -> None:
        """`batch` is stimuli × channels × …. The first batch's length sets the size of the layer's files."""
        if layer not in self._arrays:
            self._create(layer, batch)
        start = self._filled[layer]
        self._arrays[layer][start : start + len(batch)] = batch
        self._filled[layer] += len(batch)

    def _create(self, layer: str, batch: Array) -> None:
        # A shard is one batch, as it is written. A chunk is a few channels, as it is read.
        n_images, n_channels, *grid = batch.shape
        channels = min(n_channels, max(1, _CHUNK_POSITIONS // prod(grid)))
        self._arrays[layer] = self._store.create_array(
            f"layers/{layer}",
            ["stimulus", "channel", *(f"position{axis}" for axis in range(len(grid)))],
            shape=(self._n_stimuli, n_channels, *grid),
            dtype="float32",
            chunks=(n_images, channels, *grid),
            shards=(n_images, -(-n_channels // channels) * channels, *grid),
            compressors=BloscCodec(cname="lz4", shuffle="noshuffle"),
            # Looking for chunks of zeros takes as long as compressing them.
            config={"write_empty_chunks": True},
        )
        self._filled[layer] = 0
        self._store.attrs["layers"].append(layer)


def name_clashes(layers: Sequence[str]) -> Iterator[str]:
    """A problem for each two layers that cannot share a store, where a slash starts a folder."""
    folders = {layer: [part for part in layer.replace("\\", "/").split("/") if part] for layer in layers}
    for outer, inner in permutations(folders, 2):
        if folders[inner][: len(folders[outer])] == folders[outer]:
            yield (
                f"The layers '{outer}' and '{inner}' cannot both be stored, since a slash starts a folder. "
                "Rename one, with '_' for the slash."
            )


def open_models(folder: Path, networks: Sequence[str]) -> list[LayerStore]:
    """A study's `networks`, then its control models, from the folder that extraction wrote."""
    # The controls are one stage's output, so nothing stale can lie among them.
    controls = sorted((folder / "controls").glob("*.zarr"))
    return [LayerStore(path) for path in [*(folder / f"{name}.zarr" for name in networks), *controls]]
