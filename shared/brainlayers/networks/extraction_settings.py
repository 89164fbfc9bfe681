"""Settings of `extract_layers`."""

from pydantic import Field

from brainlayers.core.params import Settings


class ExtractionSettings(Settings):
    background: int = Field(default=128, ge=0, le=255)
    """The grey level behind transparent images, and beside those that are not square."""
    max_gb: float = Field(default=20, gt=0)
    """The most that one model's layers may take on disk for one study. Past it, they are pooled to a grid."""
