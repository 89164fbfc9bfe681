"""The simulated study's images: rendered objects behind the paper's circular vignette."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from brainlayers.core.arrays import Array
from brainlayers.examples.rendering.objects.pictures import CATEGORIES, render_object
from brainlayers.examples.rendering.objects.settings import FIRST_STIMULUS_EXEMPLAR
from brainlayers.runtime.progress import progress
from brainlayers.study.files.stimuli import STIMULI_FILE
from brainlayers.study.images import MID_GREY

_SIZE = 128
_FADING = 0.15
_ANIMATE = ("animals", "faces")


def write_stimuli(folder: Path, exemplars: int, views: int, seed: int) -> pd.DataFrame:
    """Write the images and their table, and return the table."""
    (folder / "stimuli").mkdir()
    rows = []
    images = list(product(range(views), enumerate(CATEGORIES), range(exemplars)))
    for view, (number, category), exemplar in progress(images, "Rendering stimuli"):
        rng = np.random.default_rng([seed, number, FIRST_STIMULUS_EXEMPLAR + exemplar, view])
        picture = render_object(category, FIRST_STIMULUS_EXEMPLAR + exemplar, rng, _SIZE)
        name = f"{category}{exemplar + 1}"
        stimulus = f"{name}_view{view + 1:02}"
        Image.fromarray(vignette(picture)).save(folder / "stimuli" / f"{stimulus}.png")
        rows.append((stimulus, f"stimuli/{stimulus}.png", name, category, int(category in _ANIMATE)))
    table = pd.DataFrame(rows, columns=["stimulus_id", "stim_file", "object", "category", "animate"])
    table.to_csv(folder / STIMULI_FILE, sep="\t", index=False)
    return table


def vignette(picture: Array) -> Array:
    """A square picture of grey levels, fading into mid-grey at the rim of the largest circle that fits."""
    half = len(picture) / 2
    radius = np.hypot(*(np.indices(picture.shape) + 0.5 - half)) / half
    opacity = np.sin(np.pi / 2 * ((1 - radius) / _FADING).clip(0, 1)) ** 2
    return (opacity * picture + (1 - opacity) * MID_GREY).round().astype(np.uint8)
