"""The settings of `render_characters`."""

from pydantic import Field

from brainlayers.core.params import Settings


class CharacterSettings(Settings):
    n_trials: int = Field(default=320, ge=64, le=19_200, multiple_of=64)
    """Images to draw, one per trial. The paper's design has 1920."""
    size: int = Field(default=128, ge=32, le=1024)
    """The side of each square image, in pixels."""
    crowding: bool = True
    """Whether two constant flankers surround the target."""
    jitter: float = Field(default=0.01, ge=0, le=0.05)
    """The largest random shift of a display along each axis, as a share of the image's side."""
    pixel_noise: float = Field(default=0.02, ge=0, le=0.5)
    """The standard deviation of each pixel's noise, where black is 0 and white is 1."""
    seed: int = Field(default=0, ge=0)
    """Seeds the order of the trials, the jitter and the noise."""
