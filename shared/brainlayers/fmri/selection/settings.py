"""Settings of select_voxels."""

from typing import Literal

from pydantic import Field

from brainlayers.core.params import Settings


class SelectionSettings(Settings):
    select_on: Literal["spare_data", "all_data", "nothing"] = "spare_data"
    """The data that measure a voxel's split-half reliability. `spare_data` are set aside and never scored.
    `all_data` is the paper's choice, which makes noise look reliable. `nothing` keeps every voxel."""
    min_reliability: float = Field(default=0, ge=-1, lt=1)
    """Voxels are kept if their halves correlate above this."""
    min_stimuli: int = Field(default=32, ge=4)
    """The fewest stimuli over which that correlation is worth computing from spare data."""
    max_share: float = Field(default=0.25, gt=0, le=0.5)
    """The largest share of the data to set aside. If more would be needed, all voxels are kept."""
    seed: int = Field(default=0, ge=0)
    """For drawing the images to set aside."""
