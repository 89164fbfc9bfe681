"""Single characters in many fonts, drawn where and how the MEG paper's stimuli show theirs."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.sparse.csgraph import connected_components

from brainlayers.characters.drawing import BACKGROUND, CENTRES, EDGE_LENGTH, STROKE
from brainlayers.core.arrays import Array
from brainlayers.examples.rendering.archive import Picture
from brainlayers.examples.rendering.fonts.families import CHARACTERS
from brainlayers.examples.rendering.fonts.settings import FontSettings

Families = Mapping[str, list[Path]]

_HEIGHT = 2 * EDGE_LENGTH + STROKE
_JITTER = 0.03
_POINTS = 96
_OVERSAMPLING = 4
# Fonts whose characters correlate this well are one design.
_COPY = 0.98


def merge_copies(families: Families) -> Families:
    """Join the families that share a design under different names, so that none is tested on its copy."""
    names = [name for name, fonts in families.items() for _ in fonts]
    shapes = np.array([_shape(font) for fonts in families.values() for font in fonts])
    alike = (np.corrcoef(shapes) >= _COPY) | np.equal.outer(names, names)
    groups = connected_components(alike)[1].tolist()
    merged: dict[str, list[Path]] = {}
    for group, font in zip(groups, (font for fonts in families.values() for font in fonts), strict=True):
        merged.setdefault(names[groups.index(group)], []).append(font)
    return merged


def split_families(families: Families, settings: FontSettings) -> dict[str, Families]:
    """`train` and `test`, each with at least one family and with none in common."""
    count = min(max(1, round(settings.held_out * len(families))), len(families) - 1)
    held_out = np.random.default_rng(settings.seed).choice(list(families), count, replace=False)
    return {
        "train": {name: fonts for name, fonts in families.items() if name not in held_out},
        "test": {name: fonts for name, fonts in families.items() if name in held_out},
    }


def font_pictures(splits: Mapping[str, Families], settings: FontSettings) -> Iterator[Picture]:
    """Class folders under `train/` and `test/`. Large and small families are equally likely."""
    rng = np.random.default_rng([settings.seed, 1])
    for split, count in {"train": settings.train_images, "test": settings.test_images}.items():
        families = list(splits[split].values())
        for first, character in enumerate(CHARACTERS):
            for number in range(first, count, len(CHARACTERS)):
                fonts = families[rng.integers(len(families))]
                image = render_character(character, fonts[rng.integers(len(fonts))], rng, settings.size)
                yield f"{split}/{character}/{number:06d}.png", image


def render_character(character: str, font: Path, rng: np.random.Generator, size: int) -> Array:
    """size × size grey levels (uint8): white on grey, left or right, varied in size and position."""
    glyph, capital_height = _glyph(font, character)
    side = _OVERSAMPLING * size
    scale = rng.uniform(0.9, 1.15) * _HEIGHT * side / capital_height
    width, height = max(1, round(rng.uniform(0.75, 1.1) * scale * glyph.width)), round(scale * glyph.height)
    x, y = side * (np.array([rng.choice(list(CENTRES.values())), 0.5]) + rng.uniform(-_JITTER, _JITTER, 2))
    image = Image.new("L", (side, side), round(255 * BACKGROUND))
    ink = glyph.resize((width, max(1, height)), Image.Resampling.BILINEAR)
    image.paste(255, (round(x - width / 2), round(y - height / 2)), ink)
    return np.asarray(image.reduce(_OVERSAMPLING))


def _shape(font: Path) -> Array:
    """All the font's characters, each scaled to one small square."""
    return np.ravel([np.asarray(_glyph(font, character)[0].resize((24, 24))) for character in CHARACTERS])


@lru_cache(maxsize=2048)
def _glyph(font: Path, character: str) -> tuple[Image.Image, float]:
    """The character's ink, and the height of the font's capitals, in pixels."""
    face = ImageFont.truetype(font, _POINTS, layout_engine=ImageFont.Layout.BASIC)
    sheet = Image.new("L", (3 * _POINTS, 3 * _POINTS))
    ImageDraw.Draw(sheet).text((_POINTS, 2 * _POINTS), character, 255, face, anchor="ls")
    return sheet.crop(sheet.getbbox()), max(1, -face.getbbox("H", anchor="ls")[1])
