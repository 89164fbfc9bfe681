"""What each simulated area responds to. Amplitudes are percent of the baseline, for a stimulus left on.

Each function returns stimuli × voxels for each area, with voxels in the order of the area's mask.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.examples.objects_sim.head import Head

RETINOTOPIC_AREAS = ("V1", "V2")
RING_RANGE = (0.0, 8.0)
BLOCKS = ("faces", "scenes", "objects", "scrambled")
_BLOCK_RESPONSES = {
    "V1": (2, 2, 2, 2),
    "V2": (2, 2, 2, 2),
    "LOC": (2.5, 2.5, 2.5, 0.5),
    "OFA": (3, 1, 1, 0.5),
    "FFA": (3, 1, 1, 0.5),
    "TOS": (1, 3, 1, 0.5),
    "PPA": (1, 3, 1, 0.5),
}
_FACES, _LARGE_THINGS = ("faces",), ("boats", "cars", "planes")
_PREFERRED_CATEGORIES = {"OFA": _FACES, "FFA": _FACES, "TOS": _LARGE_THINGS, "PPA": _LARGE_THINGS}
_SWEEP_RESPONSE = 3.0
_SWEEP_TUNING = 0.1


def draw_units(layer: Array, n_voxels: int, amplitude: float, rng: np.random.Generator) -> Array:
    """stimuli × voxels, each a random one of those units of `layer`, stimuli × units, that respond at all.

    One factor scales them all, so their means and spreads relative to each other are the layer's.
    """
    alive = np.flatnonzero(np.ptp(layer, axis=0) > 0)
    voxels = layer[:, rng.choice(alive, n_voxels, replace=len(alive) < n_voxels)]
    return voxels * amplitude / np.sqrt(voxels.var(axis=0).mean())


def category_responses(head: Head, categories: Sequence[str], rng: np.random.Generator) -> dict[str, Array]:
    """The face and place areas, which tell categories apart and nothing else."""
    names, codes = np.unique(categories, return_inverse=True)
    responses = {}
    for area, preferred in _PREFERRED_CATEGORIES.items():
        means = np.where(np.isin(names, preferred), 3.0, 1.0)[:, None]
        responses[area] = rng.normal(means, 0.8, (len(names), head.area(area).sum()))[codes]
    return responses


def block_responses(head: Head) -> dict[str, Array]:
    """To the localizer's `BLOCKS`."""
    return {area: np.outer(row, np.ones(head.area(area).sum())) for area, row in _BLOCK_RESPONSES.items()}


def receptive_fields(head: Head, area: str) -> tuple[Array, Array]:
    """Each voxel's polar angle and eccentricity, in degrees. V2's map mirrors V1's."""
    x, _, z = head.positions[:, head.area(area).ravel()]
    right, up = (x - x.mean()) * (1 if area == "V1" else -1), z - z.mean()
    distance = np.hypot(right, up)
    return np.degrees(np.arctan2(up, right)) % 360, 1 + 6 * distance / distance.max()


def sweep_responses(head: Head, sweep: str, progress: Array) -> Mapping[str, Array]:
    """To a wedge or a ring, at each point of its cycle from 0 to 1. Wedges start at the right meridian."""
    position = progress if sweep in ("counterclockwise", "expanding") else 1 - progress
    responses = {}
    for area in RETINOTOPIC_AREAS:
        angle, eccentricity = receptive_fields(head, area)
        preferred = angle / 360 if sweep.endswith("clockwise") else eccentricity / RING_RANGE[1]
        distance = (position[:, None] - preferred + 0.5) % 1 - 0.5
        responses[area] = _SWEEP_RESPONSE * np.exp(-0.5 * (distance / _SWEEP_TUNING) ** 2)
    return responses
