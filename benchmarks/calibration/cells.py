"""One cell of the calibration table."""

from dataclasses import dataclass
from typing import Literal

Measure = Literal["false positives", "coverage", "power"]


@dataclass(frozen=True)
class Cell:
    test: str
    """The question, such as `Two fixed models differ`. Cells of one test are pooled."""
    design: str
    """What the simulated data sets were like, such as `12 objects, 1 subject, heavy tails`."""
    measure: Measure
    """At a nominal 5%, or of a nominal 95% interval."""
    hits: int
    n_sets: int
    method: str = "default"
    """`default`, or the name of what stands beside it on the same test and design, such as `paper`."""
