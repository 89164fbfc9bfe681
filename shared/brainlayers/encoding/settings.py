"""The `fit_encoding` section of params.yaml."""

from pydantic import Field

from brainlayers.core.params import Settings


class EncodingSettings(Settings):
    folds: int = Field(default=5, ge=2, le=10)
    """Folds of objects; fewer are used where a fold would hold under 4 objects."""
    seed: int = Field(default=0, ge=0)
    """Seeds the folds and the bootstrap samples."""
