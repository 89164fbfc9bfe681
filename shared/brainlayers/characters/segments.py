"""The ten seven-segment characters of Gwilliams and King, and the morphs between them."""

import numpy as np

from brainlayers.core.arrays import Array

# Clockwise from the top bar (a) to the upper left one (f), then the middle bar (g).
SEGMENTS = "abcdefg"
CHARACTERS = {
    "0": "abcdef",
    "4": "bcfg",
    "5": "acdfg",
    "6": "acdefg",
    "8": "abcdefg",
    "9": "abcdfg",
    "A": "abcefg",
    "C": "adef",
    "E": "adefg",
    "H": "bcefg",
}
N_LEVELS = 8


def edges(character: str) -> Array:
    """The contrast, 0 or 1, of each of the 7 segments."""
    return np.array([segment in CHARACTERS[character] for segment in SEGMENTS], dtype=float)


def morph(pair: str, contrast: float) -> Array:
    """The 7 segments of a pair such as `4-H`, with the one in which they differ at `contrast` (0 to 1)."""
    first, second = (edges(character) for character in pair.split("-"))
    if np.sum(first != second) != 1:
        raise ValueError(f"{pair} do not differ in exactly one segment.")
    return np.where(first == second, first, contrast)


def edges_by_side(pair: str, contrast: float, position: str) -> Array:
    """The 14 inputs of the paper's Model 1: the 7 segments on the left, then the 7 on the right."""
    return np.outer([position == "left", position == "right"], morph(pair, contrast)).ravel()
