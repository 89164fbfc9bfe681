"""Drawing seven-segment characters, white on 50% grey. Lengths are shares of the square image's side."""

import numpy as np

from brainlayers.characters.segments import edges
from brainlayers.core.arrays import Array

BACKGROUND = 0.5
CENTRES = {"left": 0.27, "right": 0.73}
FLANKER = "8"
FLANKER_DISTANCE = 0.29
EDGE_LENGTH = 0.11
STROKE = 0.03

# Each segment's centre (x, y), in edge lengths from the character's centre, and whether it lies flat.
_PLACES = np.array([(0, -1), (0.5, -0.5), (0.5, 0.5), (0, 1), (-0.5, 0.5), (-0.5, -0.5), (0, 0)])
_FLAT = _PLACES[:, 0] == 0
_HALF_EXTENTS = np.where(np.c_[_FLAT, ~_FLAT], EDGE_LENGTH + STROKE, STROKE) / 2


def draw_character(segments: Array, centre: tuple[float, float], size: int) -> Array:
    """size × size ink, 0 to 1, for the contrasts of 7 `segments` around `centre` (x, y)."""
    middles = np.asarray(centre) + EDGE_LENGTH * _PLACES
    low, high = ((middles + sign * _HALF_EXTENTS)[..., None] * size for sign in (-1, 1))
    pixels = np.arange(size)
    # The exact share of each pixel that a bar covers, so that a shift by part of a pixel shows.
    cover = (np.minimum(high, pixels + 1) - np.maximum(low, pixels)).clip(0)
    return np.max(segments[:, None, None] * cover[:, 1, :, None] * cover[:, 0, None, :], axis=0)


def draw_display(
    segments: Array, position: str, size: int, crowding: bool = True, shift: tuple[float, float] = (0, 0)
) -> Array:
    """size × size luminance, 0 to 1: a target on the `left` or `right`, between two flankers if crowded."""
    x, y = CENTRES[position] + shift[0], 0.5 + shift[1]
    ink = draw_character(segments, (x, y), size)
    for offset in (-FLANKER_DISTANCE, FLANKER_DISTANCE) if crowding else ():
        ink = np.maximum(ink, draw_character(edges(FLANKER), (x, y + offset), size))
    return BACKGROUND + (1 - BACKGROUND) * ink
