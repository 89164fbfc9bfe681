"""Settings of `estimate_betas`."""

from pydantic import Field

from brainlayers.core.params import Settings


class BetaSettings(Settings):
    """`estimate_betas`."""

    max_components: int = Field(20, ge=0, le=50)
    """The most noise components that GLMdenoise may choose. 0 switches denoising off."""
    hrf_delay: float | None = Field(None, ge=-6, le=6)
    """Seconds by which the response follows the canonical one. Null chooses it by cross-validation."""
