"""The choice of the HRF delay, on simulated series."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from brainlayers.fmri.bold_store import StoredRun
from brainlayers.fmri.design import design_matrix
from brainlayers.fmri.glmdenoise import glmdenoise
from brainlayers.fmri.hrf_delay import DELAYS, choose_delay
from brainlayers.fmri.reliability import reliability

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


def agreement(runs, designs):
    halves = [
        glmdenoise([run.series], [design], 2.0, 0).betas for run, design in zip(runs, designs, strict=True)
    ]
    return reliability(np.array(halves)).mean()


def test_the_chosen_delay_does_not_make_noise_reliable():
    gains = []
    for seed in range(12):
        runs, designs_at = experiment(np.random.default_rng(seed), amplitude=0)
        by_delay = pd.Series({delay: agreement(runs, designs_at(delay)) for delay in DELAYS})
        chosen, _ = choose_delay(runs, designs_at, np.arange(N_VOXELS))
        gains.append((by_delay[chosen] - by_delay.mean()) / by_delay.std())
    # Three standard errors. Choosing by cross-validation alone gains over one deviation.
    assert np.mean(gains) < 3 / np.sqrt(len(gains))


def test_the_delay_is_found_where_a_shift_by_one_trial_fits_each_run_as_well():
    for seed in range(3):
        runs, designs_at = experiment(np.random.default_rng(seed), 6, delay=2, n_stimuli=36, step=4.0)
        assert choose_delay(runs, designs_at, np.arange(N_VOXELS))[0] == 2
