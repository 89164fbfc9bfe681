"""Settings of `estimate_betas`."""

from pydantic import Field

from brainlayers.core.params import Settings


class BetaSettings(Settings):
    """`estimate_betas`."""

    max_components: int = Field(default=20, ge=0, le=50)
    """The most noise components that GLMdenoise may choose. 0 switches denoising off."""
    rois_outside_pool: bool = True
    """Keep the ROIs and their rim out of the noise pool, unless they cover over half the brain. The original
    lets them in, and with few repeats its components then carry one area's responses into others."""
    hrf_delay: float | None = Field(default=None, ge=-6, le=6)
    """Seconds by which the response follows the canonical one. Null chooses it by cross-validation."""
