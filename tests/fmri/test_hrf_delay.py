"""The choice of the HRF delay, on simulated series."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from brainlayers.fmri.betas.hrf_delay import choose_delay
from brainlayers.fmri.bold_store import StoredRun
from brainlayers.numerics.glm.design import design_matrix

TIMES, N_VOXELS = 2.0 * np.arange(80), 40


def experiment(rng, amplitude, delay=0.0, n_stimuli=12, step=11.0):
    """Two runs with autocorrelated noise, and the function that gives their designs."""
    names = pd.RangeIndex(n_stimuli)
    patterns, runs = amplitude * rng.normal(size=(n_stimuli, N_VOXELS)), []
    for number in range(2):
        events = pd.DataFrame({"onset": 8 + step * names, "duration": 2.0, "name": rng.permutation(names)})
        noise = lfilter([1], [1, -0.3], rng.normal(size=(len(TIMES), N_VOXELS)), axis=0)
        series = 100 + noise + design_matrix(TIMES - delay, events, names) @ patterns
        runs.append(StoredRun(str(number), 2.0, TIMES, events, events[:0], series[:, :0], series))
    return runs, lambda delay: [design_matrix(TIMES - delay, run.events, names) for run in runs]


@pytest.mark.parametrize("seed", range(4))
def test_in_noise_the_delay_is_blind_to_agreement_between_runs(seed):
    rng = np.random.default_rng(seed)
    runs, designs_at = experiment(rng, amplitude=0)
    before = choose_delay(runs, designs_at, np.arange(N_VOXELS))
    runs[1].events["name"] = rng.permutation(runs[1].events["name"])
    after = choose_delay(runs, designs_at, np.arange(N_VOXELS))
    assert before[0] == after[0]


def test_the_delay_is_found_where_a_shift_by_one_trial_fits_each_run_as_well():
    runs, designs_at = experiment(np.random.default_rng(0), 6, delay=2, n_stimuli=36, step=4.0)
    assert choose_delay(runs, designs_at, np.arange(N_VOXELS))[0] == 2
