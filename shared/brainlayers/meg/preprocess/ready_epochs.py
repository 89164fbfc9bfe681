"""Users' own epochs. They are not filtered, resampled or baselined again."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.meg.epoch_store import Lock, Quality, labelled
from brainlayers.meg.preprocess.channels import activate_projectors, eye_names, sensor_names, sort_channels
from brainlayers.meg.preprocess.cleaning import bridge_gaps
from brainlayers.meg.preprocess.events import JOIN, stray_markers
from brainlayers.meg.preprocess.trials import with_stimuli
from brainlayers.meg.recordings.files import reading
from brainlayers.meg.recordings.sensors import sensor_rank
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.runtime.limits import require_memory
from brainlayers.study.files.stimuli import COLUMNS, NAMING_COLUMNS, known_stimuli
from brainlayers.study.files.tables import column_name
from brainlayers.study.listing.events import is_of_type

PROJECTED = "projected by the recording's SSP projectors"


@dataclass(frozen=True)
class Epoched:
    """One subject, ready to store."""

    epochs: dict[Lock, xr.DataArray]
    trials: pd.DataFrame
    """Bookkeeping and features together, indexed by trial."""
    info: mne.Info
    quality: Quality
    eyes: xr.DataArray | None
    not_brain: list[str]
    """The channels that the recording had typed as sensors, and are none."""


@dataclass(frozen=True)
class OpenEpochs:
    """Epochs whose samples are still on disk."""

    path: Path
    epochs: mne.BaseEpochs
    trials: pd.DataFrame
    """Those to use, indexed by their place in the file: the metadata, and `event` where its names differ."""
    types: pd.Series
    """What `trial_types` chooses among, for each of them."""
    times: Array
    """Seconds from the real stimulus."""
    dropped: Counter[str]
    not_brain: list[str]


def read_metadata(path: Path) -> tuple[mne.BaseEpochs, pd.DataFrame, pd.Series]:
    """The epochs, not yet loaded; their metadata; and each one's `trial_type`, or else its event's name."""
    with reading(path):
        epochs = mne.read_epochs(path, proj=False, preload=False)
    metadata = pd.DataFrame(index=range(len(epochs.events))) if epochs.metadata is None else epochs.metadata
    trials = metadata.reset_index(drop=True).rename(columns=str)
    titles = list(map(column_name, trials.columns))
    refuse(
        f"{path}: the metadata have the column '{title}' twice, in other capitals. Rename or remove one."
        for title in sorted(set(titles))
        if titles.count(title) > 1
    )
    names = pd.Series(epochs.events[:, 2]).map({code: name for name, code in epochs.event_id.items()})
    if names.nunique() > 1 and "event" not in titles:
        trials["event"] = names
    types = trials.rename(columns=column_name).get("trial_type", names)
    return epochs, trials, types.convert_dtypes().astype("str")


def open_epochs(path: Path, folder: Path, study: MegStudy) -> OpenEpochs:
    """Reads only the header and the metadata, and raises the problems that they show."""
    (epochs, trials, types), stimuli = read_metadata(path), known_stimuli(folder, COLUMNS["meg"])
    not_brain = sort_channels(epochs.info, study, path)
    require_memory(
        24 * len(trials) * len(epochs.ch_names) * len(epochs.times),
        f"Reading {path}",
        "Crop or resample the epochs.",
    )
    reasons = pd.Series(np.nan, trials.index, "str")
    reasons[[any(JOIN.match(note[2]) for note in own) for own in epochs.get_annotations_per_epoch()]] = (
        "across a join in the recording"
    )
    if study.trial_types is None:
        named = trials.rename(columns=column_name).assign(trial_type=types)
        markers = stray_markers(named, stimuli, [*NAMING_COLUMNS, column_name(study.stimulus_column or "")])
        reasons[markers] = "marker '" + types[markers] + "'"
    else:
        reasons[~is_of_type(types, study.trial_types)] = "not among trial_types"
    if not (kept := reasons.isna()).any():
        raise InputError(
            f"{path} has no trials. Its trial types are {listing(types.dropna().unique())}: name those to "
            "use in the study's meg.trial_types."
        )
    trials = with_stimuli(trials[kept], stimuli, path, study)
    for title in trials.select_dtypes("number").columns:
        if column_name(title) == "response_time":
            trials[title] = trials[title] - study.trigger_delay
    times = epochs.times - study.trigger_delay
    return OpenEpochs(path, epochs, trials, types[kept], times, Counter(reasons.dropna()), not_brain)


def read_epochs(opened: OpenEpochs) -> Epoched:
    """Without marked channels, and without channels or trials that hold no signal."""
    info, trials = opened.epochs.info, opened.trials
    names, eyes = np.array(sensor_names(info)), eye_names(info)
    with reading(opened.path):
        both = opened.epochs.get_data([*names.tolist(), *eyes], item=trials.index.to_numpy())
    data = both[:, : len(names)]
    broken = ~np.isfinite(data).all(axis=2)
    silent = broken | (np.ptp(data, axis=2) == 0)
    good = ~np.isin(names, info["bads"]) & (silent.mean(axis=0) <= 0.5)
    kept = ~broken[:, good].any(axis=1) & (silent[:, good].sum(axis=1) <= good.sum() / 2)
    if not (good.any() and kept.any()):
        raise InputError(f"{opened.path} holds only flat or missing signals. Save the epochs again.")
    sensors, numbers, data = names[good].tolist(), trials.index[kept].to_numpy(), data[np.ix_(kept, good)]
    steps = ["read as ready epochs, with no further filtering"]
    if (projection := activate_projectors(info, sensors)) is not None:
        data, steps = projection @ data, [*steps, PROJECTED]
    values = labelled(data, numbers, sensors, info.get_channel_types(sensors), opened.times)
    control = None
    if eyes:
        signals = both[kept, len(names) :]
        bridge_gaps(signals, np.ndindex(signals.shape[:2]))
        control = labelled(signals, numbers, eyes, ["eog"] * len(eyes), opened.times)
    dropped = opened.dropped + Counter({"flat or missing signal": int((~kept).sum())})
    quality = Quality("epochs", names[~good].tolist(), dict(dropped), sensor_rank(values.values), steps)
    return Epoched({"stimulus": values}, trials[kept], info, quality, control, opened.not_brain)
