"""Running the control models on a study's stimuli, into one layer store each."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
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
    # Sorted, so that the order of the table's rows cannot change which patches HMAX draws.
    stimuli = read_stimuli(part.folder, COLUMNS["controls"]).sort_index()
    skipped = {}
    if "animacy" in settings.models and (reason := why_no_animacy(stimuli, part.folder)):
        skipped["animacy"] = reason
    with atomic_folder(out) as folder:
        images = _open_images(stimuli, part.folder, background) if set(settings.models) - {"animacy"} else []
        for model in dict.fromkeys(name for name in settings.models if name not in skipped):
            with write_store(folder / f"{model}.zarr", KIND, [part], {"extract_controls": settings}) as store:
                writer = LayerWriter(store, model, DESCRIPTIONS[model], list(stimuli.index))
                for layer, batch in _responses(model, stimuli, images, settings):
                    writer.append(layer, batch)
        (folder / SKIPPED_FILE).write_text(json.dumps(skipped) + "\n", encoding="utf-8")
    return skipped


def _open_images(stimuli: pd.DataFrame, folder: Path, background: int) -> list[Image.Image]:
    paths = image_paths(stimuli, folder)
    remedy = "List only animacy under extract_controls.models."
    require_memory(len(paths) * _BYTES_PER_IMAGE, f"Running the controls on {len(paths)} images", remedy)
    fill = (background,) * 3
    return [ImageOps.pad(load_image(path, background), (_SIZE, _SIZE), color=fill) for path in paths]


def _responses(
    model: Control, stimuli: pd.DataFrame, images: list[Image.Image], settings: ControlSettings
) -> Iterator[tuple[str, Array]]:
    """Each layer's name, with one batch of stimuli × channels × … after another."""
    match model:
        case "pixels":
            yield from _batches("pixels", _pixels, images)
        case "v1_like":
            yield from _batches("filtered", lambda image: v1_like.filtered(_grey(image)), images)
            yield from _batches("normalized", lambda image: v1_like.normalized(_grey(image)), images)
        case "v2_like":
            yield from _batches("statistics", lambda image: v2_like(_grey(image)), images)
        case "hmax":
            bands = in_threads(lambda image: hmax.c1(_grey(image)), images)
            rng = np.random.default_rng(settings.seed)
            prototypes = hmax.draw_prototypes(bands, settings.hmax_prototypes, rng)
            yield from _batches("c2", lambda image: hmax.c2(image, prototypes)[:, None], bands)
        case "animacy":
            yield "animacy", animacy(stimuli)


def _batches(layer: str, respond: Callable[[T], Array], inputs: Sequence[T]) -> Iterator[tuple[str, Array]]:
    for start in progress(range(0, len(inputs), _BATCH), layer):
        yield layer, np.array(in_threads(respond, inputs[start : start + _BATCH]))


def _pixels(image: Image.Image) -> Array:
    return np.asarray(image.reduce(2), np.float32).transpose(2, 0, 1) / 255


def _grey(image: Image.Image) -> Array:
    return np.asarray(image.convert("L"), np.float32) / 255
