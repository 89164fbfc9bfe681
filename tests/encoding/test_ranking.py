import numpy as np
import pandas as pd
import pytest

from brainlayers.analyses.encoding.model.correlation import resampled
from brainlayers.analyses.encoding.model.summary import rank_layers
from brainlayers.numerics.stats.bootstrap import object_counts


@pytest.mark.parametrize(("scores", "named"), [([-0.2, -0.1], []), ([-0.2, 0.1], ["late"])])
def test_without_a_test_a_layer_must_still_score_above_zero_to_be_the_best(scores, named):
    samples = resampled(np.c_[scores], np.zeros((2, 1, 12)), object_counts(12, 100, 0), [12], 1)
    layers = pd.DataFrame({"layer": ["early", "late"], "score": scores, "p": np.nan})
    assert [row["best_layer"] for row in rank_layers([(layers, samples)])[0]] == named
