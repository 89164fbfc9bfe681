"""Settings of `define_rois`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from brainlayers.core.params import Settings


class Contrast(Settings):
    positive: tuple[str, ...] = Field(min_length=1)
    """The localizer's trial types that the area prefers."""
    negative: tuple[str, ...] = Field(min_length=1)
    """The trial types that they are compared with."""
    without_early_areas: bool = False
    """Whether to remove the voxels of `early_areas`."""

    @model_validator(mode="after")
    def _sides_differ(self) -> Self:
        if set(self.positive) & set(self.negative):
            raise ValueError("a trial type cannot be both positive and negative.")
        return self


_INTACT = Contrast(positive=("faces", "scenes", "objects"), negative=("scrambled",), without_early_areas=True)
_FACES = Contrast(positive=("faces",), negative=("objects",))
_SCENES = Contrast(positive=("scenes",), negative=("objects",))


class RoiStudy(Settings):
    """`studies.<name>.rois`: what the localizer and the retinotopy showed, and what the masks are."""

    contrasts: dict[str, Contrast] = Field(
        default={"LOC": _INTACT, "FFA": _FACES, "OFA": _FACES, "PPA": _SCENES, "TOS": _SCENES}
    )
    """The localizer's ROIs, each within `rois/sub-<id>/search/<ROI>.nii[.gz]` where that exists."""
    space: str | None = None
    """The space that the masks are in, spelt like `bold.space`. Null goes by their names and headers."""
    early_areas: tuple[str, ...] = ("V1", "V2", "V3", "V3A", "V4", "hV4")
    """The masks that a contrast can leave out. A subject need not have them all."""
    retinotopic_areas: tuple[str, ...] = ("V1", "V2", "V3", "V3A", "V4", "hV4", "LO1", "LO2")
    """The masks that are limited by coherence and eccentricity, where there is a retinotopy."""
    period: float | None = Field(default=None, gt=0)
    """Seconds per cycle, for retinotopy runs whose events have no `period`."""
    start_angle: float = Field(default=0.0, ge=0, lt=360)
    """The wedge's centre at its onset, in degrees counterclockwise from the right horizontal meridian."""
    ring_range: tuple[float, float] = (0.0, 8.0)
    """The smallest and the largest eccentricity of the ring's centre, in degrees."""
    ring_scale: Literal["linear", "log"] = "linear"
    """Whether the ring's eccentricity, or its logarithm, changes at a constant rate."""

    @model_validator(mode="after")
    def _rings_grow(self) -> Self:
        low, high = self.ring_range
        if not 0 <= low < high or (low == 0 and self.ring_scale == "log"):
            raise ValueError("ring_range should rise from 0 or more, and from above 0 on a log scale.")
        return self


class RoiSettings(Settings):
    """`define_rois`."""

    lag: float | None = Field(default=None, ge=0, le=15)
    """The haemodynamic lag of the retinotopy, in seconds. Null estimates it from opposite directions."""
    min_coherence: float = Field(default=0.25, ge=0, lt=1)
    """Retinotopic areas keep the voxels whose coherence reaches this."""
    max_eccentricity: float | None = Field(default=None, gt=0)
    """Retinotopic areas keep the voxels within this many degrees. Null keeps all that the rings reach."""
    localizer_fwhm: float = Field(default=3.0, ge=0, le=20)
    """Gaussian smoothing of the localizer's runs, in mm. More finds weaker areas, and widens them all."""
    localizer_p: float = Field(default=1e-4, gt=0, le=0.05)
    """The one-sided, uncorrected threshold of each contrast."""
