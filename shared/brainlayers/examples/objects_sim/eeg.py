"""The simulated study's EEG: the layers that drive V1, V2 and LOC, each at its own latency."""

from collections.abc import Mapping
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from brainlayers.core.arrays import Array
from brainlayers.examples.objects_sim.cortex import draw_units
from brainlayers.examples.objects_sim.scalp import RATE, Scalp
from brainlayers.examples.objects_sim.settings import ObjectStudySettings
from brainlayers.examples.objects_sim.subject import TRUTH

TIMES = np.arange(-10, 41) / RATE
_N_UNITS = 1000
# Standard deviations, in milliseconds: of a response over time, and of a subject's delay.
_RESPONSE_MS, _DELAY_MS = 20.0, 5.0
# Standard deviations at a typical electrode, in volts.
_BRAIN_NOISE, _ELECTRODE_NOISE, _DRIFT = 10e-6, 1.5e-6, 2e-6
_BRAIN_MEMORY_S, _DRIFT_MEMORY_TRIALS = 0.03, 200


def write_eeg(
    folder: Path, settings: ObjectStudySettings, stimuli: pd.DataFrame, layers: Mapping[str, Array]
) -> None:
    """Every subject's epochs and true latencies. `layers` holds `stimuli` × units."""
    (folder / "epochs").mkdir()
    # The scans draw on [seed, subject], so they do not depend on anything here.
    shared_rng, *rngs = np.random.default_rng([settings.seed, 0, 1]).spawn(1 + settings.eeg_subjects)
    with mne.use_log_level("error"):
        scalp = Scalp.draw(shared_rng)
        for number, rng in enumerate(rngs, start=1):
            subject = f"sub-{number:02}"
            epochs, truth = _record(scalp, settings, stimuli, layers, rng)
            epochs.save(folder / "epochs" / f"{subject}-epo.fif")
            (folder / TRUTH / subject).mkdir(parents=True, exist_ok=True)
            truth.round(1).to_csv(folder / TRUTH / subject / "latencies.tsv", sep="\t", index=False)


def _record(
    scalp: Scalp,
    settings: ObjectStudySettings,
    stimuli: pd.DataFrame,
    layers: Mapping[str, Array],
    rng: np.random.Generator,
) -> tuple[mne.EpochsArray, pd.DataFrame]:
    background = scalp.background
    noise_root = np.linalg.cholesky(
        _BRAIN_NOISE**2 * background + _ELECTRODE_NOISE**2 * np.eye(len(background))
    )
    delay = rng.normal(0, _DELAY_MS)
    evoked, truth = np.zeros((len(stimuli), len(background), len(TIMES))), []
    for area, planted in settings.planted.items():
        patterns = (
            draw_units(layers[planted.layer], _N_UNITS, 1, rng) @ scalp.area_gain(area, _N_UNITS, rng).T
        )
        patterns *= settings.eeg.d_prime / _separation(patterns, stimuli["object"], noise_root)
        latency = settings.eeg.latencies_ms[area] + delay
        evoked += patterns[..., None] * np.exp(-0.5 * ((1000 * TIMES - latency) / _RESPONSE_MS) ** 2)
        truth.append((area, planted.layer, latency))

    shown = np.concatenate([rng.permutation(len(stimuli)) for _ in range(settings.eeg.runs)])
    data = evoked[shown] + _noise(len(shown), np.linalg.cholesky(background), rng)
    data -= data.mean(axis=1, keepdims=True)
    data -= data[..., TIMES < 0].mean(axis=2, keepdims=True)
    runs = 1 + np.arange(len(shown)) // len(stimuli)
    metadata = pd.DataFrame({"run": runs, "stimulus_id": stimuli["stimulus_id"].to_numpy()[shown]})
    epochs = mne.EpochsArray(data, scalp.info, tmin=TIMES[0], metadata=metadata)
    return epochs, pd.DataFrame(truth, columns=["area", "layer", "latency_ms"])


def _separation(patterns: Array, objects: pd.Series, noise_root: Array) -> float:
    """The root mean square of d′ over pairs of objects, from stimuli × electrodes."""
    whitened = pd.DataFrame(np.linalg.solve(noise_root, patterns.T).T)
    return np.sqrt(2 * whitened.groupby(objects.to_numpy()).mean().var().sum())


def _noise(n_trials: int, brain_root: Array, rng: np.random.Generator) -> Array:
    """trials × electrodes × times: ongoing activity, electrode noise, and drift over the trials."""
    shape = (n_trials, len(brain_root), len(TIMES))
    ongoing = _BRAIN_NOISE * brain_root @ _wander(shape, _BRAIN_MEMORY_S * RATE, rng)
    # It follows the stimulus, as a change of alertness would, so that a baseline does not remove it.
    drift = _DRIFT * brain_root @ _wander((len(brain_root), n_trials), _DRIFT_MEMORY_TRIALS, rng)
    ongoing += drift.T[..., None] * (TIMES / 0.1).clip(0, 1)
    return ongoing + _ELECTRODE_NOISE * rng.standard_normal(shape, np.float32)


def _wander(shape: tuple[int, ...], memory: float, rng: np.random.Generator) -> Array:
    """Series of unit variance along the last axis, whose autocorrelation falls to 1/e in `memory` steps."""
    keep = np.exp(-1 / memory)
    shocks = rng.standard_normal(shape, np.float32)
    shocks[..., 1:] *= np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks)
