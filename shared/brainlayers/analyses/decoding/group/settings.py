"""The settings of `summarise_decoding`."""

from typing import Literal

from pydantic import Field

from brainlayers.core.params import Settings


class SummarySettings(Settings):
    """`summarise_decoding`: the tests and intervals."""

    n_permutations: int = Field(default=10_000, ge=100, le=1_000_000)
    """Sign flips in the cluster tests over subjects. Where there are no more patterns, all are used."""
    n_label_permutations: int = Field(default=1000, ge=100, le=100_000)
    """Permutations of the labels: over the images for a feature of theirs, and over trials in a study of
    fewer than 5 subjects."""
    n_bootstrap: int = Field(default=10_000, ge=1000, le=100_000)
    """Draws for the intervals, and for the tests of which feature comes first."""
    correct_over_features: bool = True
    """Correct p-values for the number of features too. The paper corrects over time only."""
    allow_for_skew: bool = True
    """Lower the scores by the bias that their skew gives the cluster test. The paper does not, and with few
    channels that gives too many false positives."""
    onset: Literal["half_peak", "first_significant"] = "half_peak"
    """The time at which the score reaches half its peak, or the paper's first significant sample, which
    has no error control and therefore gets no interval or test."""
    seed: int = Field(default=0, ge=0)
    """Seeds the permutations and the bootstrap."""
