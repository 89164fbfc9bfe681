"""Settings of `render_fonts`."""

from pydantic import Field

from brainlayers.core.params import Settings


class FontSettings(Settings):
    folders: tuple[str, ...] = ()
    """Folders to search for TrueType and OpenType fonts, such as `/usr/share/fonts`, besides matplotlib's."""
    size: int = Field(default=48, ge=16, le=512)
    """Width and height of each image, in pixels. A character is about a quarter as tall."""
    train_images: int = Field(default=72_869, ge=36)
    """Images to train on, spread evenly over the 36 characters. The default is the paper's number."""
    test_images: int = Field(default=7_200, ge=36)
    """Images in the held-out families, on which accuracy is measured."""
    held_out: float = Field(default=0.2, gt=0, lt=1)
    """The share of font families that training never sees."""
    seed: int = Field(default=0, ge=0)
    """Fixes the held-out families, and each image's font, side, size and position."""
