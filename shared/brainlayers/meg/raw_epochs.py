"""From a subject's raw runs to epochs with common channels, times and head position."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, noting, refuse
from brainlayers.core.limits import require_memory
from brainlayers.core.progress import progress
from brainlayers.meg import cleaning
from brainlayers.meg.cutting import cut, fits, overlaps, time_grid
from brainlayers.meg.epoch_store import Lock, Quality, labelled
from brainlayers.meg.events import Events, read_events
from brainlayers.meg.filtering import filter_band
from brainlayers.meg.head import SAME_PLACE, displacement, field_map, mean_position
from brainlayers.meg.ready_epochs import Epoched
from brainlayers.meg.recordings import Run, find_runs, open_raw, reading, sensor_names
from brainlayers.meg.sensors import sensor_rank
from brainlayers.meg.settings import MegStudy, PreprocessMeg


@dataclass(frozen=True)
class OpenRun:
    """A run whose samples are still on disk."""

    run: Run
    raw: mne.io.BaseRaw
    events: Events


@dataclass(frozen=True)
class _CutRun:
    epochs: dict[Lock, xr.DataArray]
    trials: pd.DataFrame
    info: mne.Info
    bad_channels: list[str]
    dropped: Counter[str]


def open_runs(folder: Path, subject: str, study: MegStudy) -> list[OpenRun]:
    """Reads only headers and tables, and raises the problems of all runs at once."""
    opened: list[OpenRun] = []
    problems: list[str] = []
    for run in find_runs(folder, subject, study):
        with noting(problems):
            raw = open_raw(run, study)
            if not (table := run.sidecar("events.tsv")):
                raise InputError(f"{run.path} has no *_events.tsv beside it. Add one, with a row per trial.")
            opened.append(OpenRun(run, raw, read_events(table, folder, raw.duration, study)))
    waiting = [each.run.path.name for each in opened if cleaning.awaits_maxwell(each.raw.info)]
    if 0 < len(waiting) < len(opened):
        problems.append(
            f"{folder / subject}: {listing(waiting)} had no Maxwell filter, unlike the other runs. Give all "
            "runs as recorded, or all filtered."
        )
    refuse(dict.fromkeys(problems))
    return opened


def epoch_runs(runs: list[OpenRun], settings: PreprocessMeg) -> Epoched:
    _require_memory(runs, settings)
    maxwell = settings.maxwell and cleaning.awaits_maxwell(runs[0].raw.info)
    destination, movement = _common_position(runs)
    starts = np.cumsum([0, *(len(each.events.trials) for each in runs)])
    done = [
        _cut_run(each, first_trial, destination, maxwell, settings)
        for each, first_trial in progress(zip(runs, starts, strict=False), "Preprocessing runs", len(runs))
    ]
    dropped = sum((each.dropped for each in done), Counter[str]())
    trials = pd.concat([each.trials for each in done])
    usable = [set(each.info.ch_names) - set(each.info["bads"]) for each in done]
    sensors = [name for name in sensor_names(done[0].info) if all(name in names for names in usable)]
    if trials.empty or not sensors:
        raise InputError(
            f"{runs[0].run.path.parent}: {len(trials)} trials and {len(sensors)} channels are left. Dropped "
            f"trials: {listing(f'{n} ({why})' for why, n in dropped.items())}. Check the events, the marked "
            "channels and preprocess_meg.stimulus_window."
        )
    remap = movement > SAME_PLACE and not maxwell
    epochs = _join(done, sensors, destination if remap else None)
    info = done[0].info
    info["dev_head_t"] = destination
    left_out = {name for each in done for name in sensor_names(each.info)} - set(sensors)
    bad = sorted(left_out.union(*(each.bad_channels for each in done)))
    steps, notes = _steps(runs, maxwell, remap, settings), _notes(runs, maxwell, movement, left_out)
    quality = Quality("raw", bad, dict(dropped), sensor_rank(epochs["stimulus"].values), steps, notes)
    return Epoched(epochs, trials, info, quality)


def _common_position(runs: list[OpenRun]) -> tuple[mne.Transform | None, float]:
    """The mean head position, and the farthest that any run lies from it, in metres."""
    positions = [each.raw.info["dev_head_t"] for each in runs]
    if all(position is None for position in positions) or set(runs[0].raw.get_channel_types()) == {"eeg"}:
        return None, 0.0
    refuse(
        f"{each.run.path} has no head position, though other runs do. Copy info['dev_head_t'] from one of "
        "them, or remove the run."
        for each in runs
        if each.raw.info["dev_head_t"] is None
    )
    mean = mean_position(positions)
    return mean, max(displacement(position, mean) for position in positions)


def _cut_run(
    opened: OpenRun,
    first_trial: int,
    destination: mne.Transform | None,
    maxwell: bool,
    settings: PreprocessMeg,
) -> _CutRun:
    raw, info = opened.raw, opened.raw.info.copy()
    with reading(opened.run.path):
        data = raw.get_data()
    broken = ~np.isfinite(data).all(axis=1)
    info["bads"] = sorted({*info["bads"], *np.array(info.ch_names)[broken].tolist()})
    data[broken] = 0.0
    # The filters are linear, so their order is free, and bad channels stand out best without line noise.
    joins = _annotated_spans(raw, "edge")[:, 0]
    filter_band(data, info["sfreq"], joins, settings.high_pass, settings.low_pass)
    if settings.find_bad_channels:
        info["bads"] = cleaning.find_bad_channels(data, info, opened.run)
    bad_channels = list(info["bads"])
    if maxwell:
        info = cleaning.maxwell_filter(data, info, opened.run, destination, settings)

    trials = opened.events.trials.assign(run=opened.run.name)
    trials.index = first_trial + np.arange(len(trials))
    spans = np.vstack([opened.events.bad_spans, _annotated_spans(raw, "bad")])
    epochs, dropped = _epochs(data, info, trials, spans, settings)
    kept = trials.loc[epochs["stimulus"]["trial"].values]
    return _CutRun(epochs, kept, info, bad_channels, dropped + opened.events.ignored)


def _annotated_spans(raw: mne.io.BaseRaw, prefix: str) -> Array:
    starts = raw.annotations.onset - raw.first_time
    chosen = np.array([name.lower().startswith(prefix) for name in raw.annotations.description], bool)
    return np.column_stack([starts, starts + raw.annotations.duration])[chosen]


def _epochs(
    data: Array, info: mne.Info, trials: pd.DataFrame, spans: Array, settings: PreprocessMeg
) -> tuple[dict[Lock, xr.DataArray], Counter[str]]:
    sensors, rate, n_samples = sensor_names(info), info["sfreq"], data.shape[1]
    types = info.get_channel_types(sensors)
    if len(sensors) < len(data):
        data = data[np.isin(info.ch_names, sensors)]
    onsets, times = trials["onset"].to_numpy(), time_grid(settings.stimulus_window, settings.rate)
    inside, spoilt = fits(onsets, times, rate, n_samples), overlaps(onsets, times, spans)
    dropped = {"too near an end of the run": (~inside).sum(), "in a span marked bad": (inside & spoilt).sum()}
    trials = trials[inside & ~spoilt]
    values = cut(data, rate, trials["onset"].to_numpy(), times)
    baseline = values[:, :, times < 0].mean(axis=2, keepdims=True) * settings.baseline
    values -= baseline
    epochs: dict[Lock, xr.DataArray] = {
        "stimulus": labelled(values, trials.index.to_numpy(), sensors, types, times)
    }
    if settings.response_window and "response_time" in trials:
        onsets = (trials["onset"] + trials["response_time"]).to_numpy()
        times = time_grid(settings.response_window, settings.rate)
        kept = fits(onsets, times, rate, n_samples) & ~overlaps(onsets, times, spans)
        kept &= trials["response_time"].to_numpy() > 0
        if kept.any():
            values = cut(data, rate, onsets[kept], times)
            values -= baseline[kept]
            epochs["response"] = labelled(values, trials.index[kept].to_numpy(), sensors, types, times)
    return epochs, Counter({reason: int(count) for reason, count in dropped.items()})


def _join(
    runs: list[_CutRun], sensors: list[str], destination: mne.Transform | None
) -> dict[Lock, xr.DataArray]:
    """All runs' trials on `sensors`, mapped to the head position `destination` if one is given."""
    pieces: dict[Lock, list[xr.DataArray]] = {}
    for run in runs:
        mapping = None if destination is None else field_map(run.info, sensors, destination).astype("float32")
        for lock in list(run.epochs):
            data = run.epochs.pop(lock).sel(sensor=sensors)
            pieces.setdefault(lock, []).append(
                data if mapping is None else data.copy(data=mapping @ data.values)
            )
    return {
        lock: xr.concat(parts, "trial", coords="minimal", compat="override") for lock, parts in pieces.items()
    }


def _require_memory(runs: list[OpenRun], settings: PreprocessMeg) -> None:
    windows = filter(None, [settings.stimulus_window, settings.response_window])
    n_times = sum(stop - start for start, stop in windows) * settings.rate
    epochs = sum(len(each.events.trials) * len(each.raw.ch_names) * n_times for each in runs)
    longest = max(len(each.raw.ch_names) * each.raw.n_times for each in runs)
    require_memory(
        2 * 8 * longest + 3 * 4 * epochs,
        f"Preprocessing {runs[0].run.path.parent}",
        "Split long recordings into runs, or lower preprocess_meg.rate.",
    )


def _steps(runs: list[OpenRun], maxwell: bool, remap: bool, settings: PreprocessMeg) -> list[str]:
    start, stop = settings.stimulus_window
    steps = {
        f"high-pass filtered at {settings.high_pass} Hz": settings.high_pass,
        f"low-pass filtered at {settings.low_pass:g} Hz": True,
        "searched for bad channels": settings.find_bad_channels,
        "Maxwell filtered (SSS)": maxwell,
        "brought to the runs' mean head position": remap or (maxwell and len(runs) > 1),
        f"cut from {start:g} to {stop:g} s around each stimulus": True,
        f"resampled to {settings.rate:g} Hz": True,
        "corrected by the mean before the stimulus": settings.baseline,
    }
    return [step for step, done in steps.items() if done]


def _notes(runs: list[OpenRun], maxwell: bool, movement: float, left_out: set[str]) -> list[str]:
    notes = {
        f"The Maxwell filter ran without a *_{ending} file.": maxwell
        and not all(each.run.beside(ending) for each in runs)
        for ending in (cleaning.CALIBRATION, cleaning.CROSS_TALK)
    }
    notes[f"The head lay up to {1000 * movement:.0f} mm from its mean position."] = movement > SAME_PLACE
    notes[f"Left out, as bad or absent in some run: {listing(sorted(left_out))}."] = bool(left_out)
    return [note for note, holds in notes.items() if holds]
