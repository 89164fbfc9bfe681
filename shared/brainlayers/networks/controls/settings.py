"""The `extract_controls` section."""

from typing import Literal

from pydantic import Field

from brainlayers.core.params import Settings

Control = Literal["pixels", "v1_like", "v2_like", "hmax", "animacy"]


class ControlSettings(Settings):
    models: tuple[Control, ...] = ("pixels", "v1_like", "v2_like", "hmax", "animacy")
    """The models that stand beside the networks. `animacy` needs an `animate` column in stimuli.tsv."""
    hmax_prototypes: int = Field(default=400, ge=4, le=10_000)
    """How many patches HMAX takes from the stimuli, and so its number of output units."""
    seed: int = Field(default=0, ge=0)
    """Decides which patches those are."""
