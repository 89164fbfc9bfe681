"""The settings of `project_sensors` and `run_toy_models`."""

from typing import Literal

from pydantic import Field

from brainlayers.core.params import Settings


class ProjectionSettings(Settings):
    n_sensors: int = Field(default=306, ge=2, le=2000)
    """Virtual sensors in each projection."""
    n_projections: int = Field(default=17, ge=5, le=1000)
    """Random projections, over which scores are averaged."""
    snr: float = Field(default=10.0, gt=0, le=10_000)
    """A sensor's variance across stimuli, divided by the variance of its noise."""
    n_folds: int = Field(default=5, ge=3, le=20)
    """Cross-validation folds over the stimuli."""
    alpha: float = Field(default=1.0, gt=0)
    """The ridge penalty, for continuous features."""
    c: float = Field(default=1.0, gt=0)
    """The inverse penalty of logistic regression, for categorical features."""
    test: Literal["stimuli", "projections"] = "stimuli"
    """`stimuli` permutes the labels. `projections` is the paper's test, which treats the projections as
    subjects and gives many false positives."""
    n_permutations: int = Field(default=2000, ge=100, le=100_000)
    """Permutations for each test."""
    seed: int = Field(default=0, ge=0)
    """Seeds the projections, noise, folds, random labels and permutations."""


class SensorSettings(ProjectionSettings):
    features: list[str] = Field(default_factory=list)
    """The columns of stimuli.tsv to decode. If empty, all but `stimulus_id`, `stim_file` and `object`."""
    task: str = "category"
    """The feature to which the network's read-out is refitted, if the study has it."""
    same_units: Literal["module", "shape"] = "module"
    """Which layers share a projection: the time steps of one `module`, or all of one `shape`, as suits the
    blocks of a residual stream."""


class ToySettings(ProjectionSettings):
    n_steps: int = Field(default=12, ge=4, le=100)
    """Time steps of each toy architecture, and layers of the deep one."""
    unit_noise: float = Field(default=0.3, gt=0, le=10)
    """The standard deviation of the noise with which a toy's units are observed. Their range is −1 to 1."""
