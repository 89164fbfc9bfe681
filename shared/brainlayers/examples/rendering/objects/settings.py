"""Settings of `render_objects`."""

from pydantic import Field

from brainlayers.core.params import Settings

FIRST_STIMULUS_EXEMPLAR = 1_000_000
_MOST_EXEMPLARS = FIRST_STIMULUS_EXEMPLAR // 2


class ObjectSettings(Settings):
    size: int = Field(default=80, ge=16, le=1024)
    """Width and height of each image, in pixels."""
    train_exemplars: int = Field(default=100, ge=1, le=_MOST_EXEMPLARS)
    """Shapes to train on, in each of the 8 categories."""
    test_exemplars: int = Field(default=12, ge=1, le=_MOST_EXEMPLARS)
    """Further shapes in each category, on which accuracy is measured."""
    views: int = Field(default=8, ge=1)
    """Images of each shape, each with its own pose, size, position, light and background."""
    seed: int = Field(default=0, ge=0)
    """Fixes the views. It does not change the shapes."""
