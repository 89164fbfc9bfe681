"""The fMRI paper's smoothing of fit over accuracy."""

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array

N_POINTS = 100


def smooth_over_accuracy(accuracy: Array, scores: Array, reach: float) -> pd.DataFrame:
    """At evenly spaced accuracies, the mean `score` and `sem` of the checkpoints within `reach`.

    Both inputs have one value for each checkpoint. The mean of no checkpoint, and the `sem` of one, are NaN.
    """
    points = np.linspace(accuracy.min(), accuracy.max(), N_POINTS)
    near = pd.DataFrame(np.where(np.abs(accuracy[:, None] - points) <= reach, scores[:, None], np.nan))
    return pd.DataFrame({"accuracy": points, "score": near.mean(), "sem": near.sem()})
