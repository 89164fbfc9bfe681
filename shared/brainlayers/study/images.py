"""Opening a picture as a viewer shows it."""

from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from brainlayers.core.errors import InputError

MID_GREY = 128


def load_image(source: Path | IO[bytes], background: int = MID_GREY) -> Image.Image:
    """An upright 8-bit RGB image, with transparent parts laid on a grey level of 0 to 255."""
    name = source if isinstance(source, Path) else getattr(source, "name", "An image")
    try:
        with Image.open(source) as stored:
            image = ImageOps.exif_transpose(stored)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{name} cannot be opened as a picture ({error}). Save it as PNG or JPEG."
        ) from error
    if image.mode == "F":
        raise InputError(
            f"{name} holds floating-point values, with no fixed white. Save it with 8 or 16 bits."
        )
    if image.mode.startswith("I"):
        # Pillow clips 16-bit grey at 255 where a viewer scales it.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        canvas = Image.new("RGBA", image.size, (background, background, background, 255))
        image = Image.alpha_composite(canvas, image.convert("RGBA"))
    return image.convert("RGB")
