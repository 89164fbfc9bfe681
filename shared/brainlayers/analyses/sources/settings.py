"""The parameters of `localize_sources`."""

from pydantic import Field

from brainlayers.core.params import Settings


class LocalizeSources(Settings):
    """`localize_sources`"""

    snr: float = Field(default=3.0, gt=0, le=100)
    """The assumed ratio of signal to noise, which regularises the inverse by 1 / snr²."""
    loose: float = Field(default=0.2, gt=0, le=1)
    """The variance of currents along the cortex, relative to those normal to it. In a volume it is 1."""
    spacing_mm: int = Field(default=7, ge=3, le=20)
    """The distance between sources, where the forward model is made from anatomy."""
    test_step_ms: float = Field(default=20.0, ge=1, le=200)
    """The group test looks at the sources this often after the stimulus."""
    n_permutations: int = Field(default=1000, ge=100, le=100_000)
    """Of the subjects' signs in the group test; all patterns, if there are no more. The paper has 10,000."""
    seed: int = Field(default=0, ge=0)
    """Sets those permutations."""
