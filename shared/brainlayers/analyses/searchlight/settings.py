"""The `run_searchlight` section of params.yaml."""

from pydantic import Field

from brainlayers.core.params import Settings


class SearchlightSettings(Settings):
    radius_mm: float = Field(default=6.0, gt=0, le=30)
    """A sphere holds the voxels whose centres lie within this distance of its own."""
    min_voxels: int = Field(default=10, ge=3)
    """A sphere with fewer voxels, as at the edge of the data, gets no value."""
    permutations: int = Field(default=1000, ge=99, le=100_000)
    """Permutations of objects, for the corrected p-values."""
    seed: int = Field(default=0, ge=0)
    """Seeds the permutations, and the shuffling under `shuffle_labels`."""
