"""The parameters of `simulate_characters`."""

from pydantic import Field

from brainlayers.core.params import Settings


class SimulateCharacters(Settings):
    """`simulate_characters.<name>`"""

    n_subjects: int = Field(default=6, ge=1, le=17)
    """The paper has 17."""
    n_trials: int = Field(default=256, ge=64, le=1920, multiple_of=64)
    """For each subject. The paper has 1,920."""
    rate: float = Field(default=125.0, ge=100, le=1000)
    """Samples a second in the raw files."""
    effect_size: float = Field(default=1.0, ge=0, le=10)
    """How far one standard deviation of a feature moves the sensors at its peak, in standard deviations of
    the noise along the best direction. `position` gets 1.5 times this, and 0 plants nothing."""
    seed: int = Field(default=0, ge=0)
    """Sets the designs, the observers, the dipoles and the noise."""
