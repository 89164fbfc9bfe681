"""Running the control models on a study's stimuli, into one layer store each."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from brainlayers.core.arrays import Array
from brainlayers.core.atomic import atomic_folder
from brainlayers.core.store import write_store
from brainlayers.networks.controls import hmax, v1_like
from brainlayers.networks.controls.animacy import animacy, why_no_animacy
from brainlayers.networks.controls.settings import Control, ControlSettings
from brainlayers.networks.controls.v2_like import v2_like
from brainlayers.networks.layer_store import KIND, SKIPPED_FILE, LayerWriter
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.progress import progress
from brainlayers.runtime.threads import in_threads
from brainlayers.study.files.parts import Part
from brainlayers.study.files.stimuli import COLUMNS, image_paths, read_stimuli
from brainlayers.study.images import load_image

T = TypeVar("T")

DESCRIPTIONS: dict[Control, str] = {
    "pixels": "the red, green and blue values of the image",
    "v1_like": "a V1-like bank of Gabor filters, after Pinto et al. 2008",
    "v2_like": "V2-like correlations among oriented filters, after Freeman and Simoncelli 2011",
    "hmax": "HMAX with patches taken from the stimuli, after Serre et al. 2007",
    "animacy": "whether the object is animate",
}
_SIZE = 128
_BATCH = 64
_BYTES_PER_IMAGE = 200_000


def write_controls(part: Part, settings: ControlSettings, background: int, out: Path) -> dict[str, str]:
    """Write `out/<model>.zarr` for each model, and return those that were skipped, with the reasons."""
    responses = _Responses(part, settings, background)
    skipped = {}
    if "animacy" in settings.models and (reason := why_no_animacy(responses.stimuli, part.folder)):
        skipped["animacy"] = reason
    with atomic_folder(out) as folder:
        for model in dict.fromkeys(name for name in settings.models if name not in skipped):
            with write_store(folder / f"{model}.zarr", KIND, [part], {"extract_controls": settings}) as store:
                writer = LayerWriter(store, model, DESCRIPTIONS[model], list(responses.stimuli.index))
                for layer, batch in responses.of(model):
                    writer.append(layer, batch)
        (folder / SKIPPED_FILE).write_text(json.dumps(skipped) + "\n", encoding="utf-8")
    return skipped


class _Responses:
    """The models' responses to a study, whose images are opened once, and only if a model needs them."""

    def __init__(self, part: Part, settings: ControlSettings, background: int) -> None:
        # Sorted, so that the order of the table's rows cannot change which patches HMAX draws.
        self.stimuli = read_stimuli(part.folder, COLUMNS["controls"]).sort_index()
        self._folder, self._settings, self._background = part.folder, settings, background

    def of(self, model: Control) -> Iterator[tuple[str, Array]]:
        """Each layer's name, with one batch of stimuli × channels × … after another."""
        match model:
            case "pixels":
                yield from _batches("pixels", _pixels, self._images)
            case "v1_like":
                yield from _batches("filtered", lambda image: v1_like.filtered(_grey(image)), self._images)
                yield from _batches(
                    "normalized", lambda image: v1_like.normalized(_grey(image)), self._images
                )
            case "v2_like":
                yield from _batches("statistics", lambda image: v2_like(_grey(image)), self._images)
            case "hmax":
                bands = in_threads(lambda image: hmax.c1(_grey(image)), self._images)
                rng = np.random.default_rng(self._settings.seed)
                prototypes = hmax.draw_prototypes(bands, self._settings.hmax_prototypes, rng)
                yield from _batches("c2", lambda image: hmax.c2(image, prototypes)[:, None], bands)
            case "animacy":
                yield "animacy", animacy(self.stimuli)

    @cached_property
    def _images(self) -> list[Image.Image]:
        paths = image_paths(self.stimuli, self._folder)
        remedy = "List only animacy under extract_controls.models."
        require_memory(len(paths) * _BYTES_PER_IMAGE, f"Running the controls on {len(paths)} images", remedy)
        fill = (self._background,) * 3
        return [
            ImageOps.pad(load_image(path, self._background), (_SIZE, _SIZE), color=fill) for path in paths
        ]


def _batches(layer: str, respond: Callable[[T], Array], inputs: Sequence[T]) -> Iterator[tuple[str, Array]]:
    for start in progress(range(0, len(inputs), _BATCH), layer):
        yield layer, np.array(in_threads(respond, inputs[start : start + _BATCH]))


def _pixels(image: Image.Image) -> Array:
    return np.asarray(image.reduce(2), np.float32).transpose(2, 0, 1) / 255


def _grey(image: Image.Image) -> Array:
    return np.asarray(image.convert("L"), np.float32) / 255
