"""Users' own epochs. They are not filtered, resampled or baselined again."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.errors import InputError
from brainlayers.core.limits import require_memory
from brainlayers.meg.epoch_store import Lock, Quality, labelled
from brainlayers.meg.events import with_stimuli
from brainlayers.meg.recordings import mark_bad, reading, sensor_names
from brainlayers.meg.sensors import sensor_rank
from brainlayers.meg.settings import MegStudy


@dataclass(frozen=True)
class Epoched:
    """One subject, ready to store."""

    epochs: dict[Lock, xr.DataArray]
    trials: pd.DataFrame
    """Bookkeeping and features together, indexed by trial."""
    info: mne.Info
    quality: Quality


def open_epochs(path: Path, folder: Path, study: MegStudy) -> tuple[mne.BaseEpochs, pd.DataFrame]:
    """The epochs, not yet loaded, and their trials: the metadata, and `event` where its names differ."""
    with reading(path):
        epochs = mne.read_epochs(path, preload=False)
    mark_bad(epochs.info, study, path)
    if not set(sensor_names(epochs.info)) - set(epochs.info["bads"]):
        raise InputError(f"{path} has no good MEG or EEG channels. Check their types and marks.")
    metadata = pd.DataFrame(index=range(len(epochs.events))) if epochs.metadata is None else epochs.metadata
    trials = metadata.reset_index(drop=True).rename(columns=str)
    names = pd.Series(epochs.events[:, 2]).map({code: name for name, code in epochs.event_id.items()})
    if names.nunique() > 1 and "event" not in trials:
        trials["event"] = names
    return epochs, with_stimuli(trials, folder, path)


def read_epochs(path: Path, folder: Path, study: MegStudy) -> Epoched:
    """Without marked channels, and without channels or trials that hold no signal."""
    epochs, trials = open_epochs(path, folder, study)
    names = np.array(sensor_names(epochs.info))
    require_memory(
        24 * len(trials) * len(names) * len(epochs.times), f"Reading {path}", "Crop or resample the epochs."
    )
    with reading(path):
        data = epochs.get_data(names.tolist())
    broken = ~np.isfinite(data).all(axis=2)
    silent = broken | (np.ptp(data, axis=2) == 0)
    good = ~np.isin(names, epochs.info["bads"]) & (silent.mean(axis=0) <= 0.5)
    kept = ~broken[:, good].any(axis=1) & (silent[:, good].sum(axis=1) <= good.sum() / 2)
    if not (good.any() and kept.any()):
        raise InputError(f"{path} holds only flat or missing signals. Save the epochs again.")
    sensors = names[good].tolist()
    values = labelled(
        data[np.ix_(kept, good)],
        np.flatnonzero(kept),
        sensors,
        epochs.get_channel_types(sensors),
        epochs.times,
    )
    dropped = +Counter({"flat or missing signal": int((~kept).sum())})
    steps = ["read as ready epochs, with no further filtering"]
    quality = Quality("epochs", names[~good].tolist(), dict(dropped), sensor_rank(values.values), steps)
    return Epoched({"stimulus": values}, trials[kept], epochs.info, quality)
