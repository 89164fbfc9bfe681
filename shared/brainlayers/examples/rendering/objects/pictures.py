"""Grey pictures of 3-D objects in the fMRI paper's eight categories."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, product

import numpy as np
from joblib import Parallel, cpu_count, delayed

from brainlayers.core.arrays import Array
from brainlayers.examples.rendering.archive import Picture
from brainlayers.examples.rendering.objects.settings import ObjectSettings
from brainlayers.examples.rendering.objects.shapes import BUILDERS
from brainlayers.examples.rendering.objects.solids import Scene, assemble, draw, rotation

CATEGORIES = tuple(BUILDERS)
# Fewer pictures than this are drawn in the time that another process takes to start.
_PICTURES_PER_PROCESS = 2000


def render_object(category: str, exemplar: int, rng: np.random.Generator, size: int) -> Array:
    """size × size grey levels (uint8). `exemplar` fixes the shape; `rng` draws the view and the background.

    Exemplars from `FIRST_STIMULUS_EXEMPLAR` up are never among the training or test images.
    """
    # Turning about the object's own upright axis first keeps faces visible, and legs on the ground.
    pose = rotation(rng.uniform(0, 35), 0, rng.uniform(-20, 20)) @ rotation(0, rng.uniform(-75, 75), 0)
    shift = np.append(rng.uniform(-0.18, 0.18, 2), 0)
    scene = _shape(category, exemplar).moved(rng.uniform(0.55, 0.85) * pose, shift)
    light = np.array([rng.uniform(-0.7, 0.7), rng.uniform(0.3, 1), 1])
    # Drawing at twice the size smooths the edges.
    background = _texture(rng, size).repeat(2, axis=0).repeat(2, axis=1)
    fine = draw(scene, light / np.linalg.norm(light), background)
    image = (fine[::2, ::2] + fine[1::2, ::2] + fine[::2, 1::2] + fine[1::2, 1::2]) / 4
    return (255 * image).round().astype(np.uint8)


def training_pictures(settings: ObjectSettings) -> Iterator[Picture]:
    """Views of each category under `train/`, and views of other exemplars under `test/`."""
    objects = list(product(CATEGORIES, range(settings.train_exemplars + settings.test_exemplars)))
    n_jobs = min(cpu_count(), 1 + len(objects) * settings.views // _PICTURES_PER_PROCESS)
    jobs = (delayed(_views)(category, exemplar, settings) for category, exemplar in objects)
    return chain.from_iterable(Parallel(n_jobs, return_as="generator")(jobs))


def _views(category: str, exemplar: int, settings: ObjectSettings) -> list[Picture]:
    split = "train" if exemplar < settings.train_exemplars else "test"
    rng = np.random.default_rng([settings.seed, CATEGORIES.index(category), exemplar])
    return [
        (
            f"{split}/{category}/{exemplar:04d}_{view:03d}.png",
            render_object(category, exemplar, rng, settings.size),
        )
        for view in range(settings.views)
    ]


@lru_cache(maxsize=256)
def _shape(category: str, exemplar: int) -> Scene:
    rng = np.random.default_rng([CATEGORIES.index(category), exemplar])
    return assemble(BUILDERS[category](rng.uniform))


def _texture(rng: np.random.Generator, size: int) -> Array:
    """Noise with the falling spectrum of natural scenes, and a grain in a random direction."""
    down, across = np.fft.fftfreq(size, 1 / size)[:, None], np.fft.rfftfreq(size, 1 / size)
    angle, stretch = rng.uniform(0, np.pi), rng.uniform(1, 3)
    along = np.cos(angle) * across + np.sin(angle) * down
    squared = across**2 + down**2 + (stretch**2 - 1) * along**2
    spectrum = np.fft.rfft2(rng.standard_normal((size, size))) * (4 + squared) ** -rng.uniform(0.5, 0.8)
    noise = np.fft.irfft2(spectrum, (size, size))
    return (rng.uniform(0.3, 0.5) + rng.uniform(0.06, 0.12) * (noise - noise.mean()) / noise.std()).clip(0, 1)
