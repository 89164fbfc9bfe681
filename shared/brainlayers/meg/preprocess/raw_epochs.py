"""From a subject's raw runs to epochs with common channels, times and head position."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, noting, refuse
from brainlayers.meg.epoch_store import Lock, Quality, labelled
from brainlayers.meg.preprocess import cleaning
from brainlayers.meg.preprocess.channels import (
    MEG_TYPES,
    activate_projectors,
    channel_types,
    eye_names,
    sensor_names,
    sort_channels,
)
from brainlayers.meg.preprocess.cutting import around_joins, cut, fits, overlaps, time_grid
from brainlayers.meg.preprocess.events import JOIN, Events, read_events
from brainlayers.meg.preprocess.ready_epochs import PROJECTED, Epoched
from brainlayers.meg.recordings.files import MegRun, find_runs, read_header, reading
from brainlayers.meg.recordings.head import SAME_PLACE, displacement, field_map, mean_position
from brainlayers.meg.recordings.sensors import sensor_rank
from brainlayers.meg.recordings.settings import MegStudy, PreprocessMeg
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.progress import progress
from brainlayers.study.files.stimuli import COLUMNS, known_stimuli

_ANNOTATED_BAD = re.compile("(?i)bad")


@dataclass(frozen=True)
class OpenRun:
    """A run whose samples are still on disk."""

    run: MegRun
    raw: mne.io.BaseRaw
    """Its sensors, reference coils and eye channels."""
    events: Events
    not_brain: list[str]

    @property
    def trials(self) -> pd.DataFrame:
        return self.events.trials.drop(columns="session", errors="ignore").assign(run=self.run.title)

    @property
    def joins(self) -> Array:
        """When the recording was interrupted, in seconds, by the events or the file's own annotations."""
        starts, stops = self._annotated(JOIN).T
        # Only a gap that MNE has filled with zeros has a second edge.
        return np.concatenate([self.events.joins, starts, stops[np.isin(starts, self.bad_spans[:, 0])]])

    @property
    def bad_spans(self) -> Array:
        return np.vstack([self.events.bad_spans, self._annotated(_ANNOTATED_BAD)])

    def why_unusable(self, onsets: Array, times: Array) -> pd.Series:
        """For epochs of `times` around `onsets`, the reason to drop each, or missing where there is none."""
        rate = self.raw.info["sfreq"]
        faults = {
            "too near an end of the run": ~fits(onsets, times, rate, self.raw.n_times),
            "across a join in the recording": overlaps(onsets, times, around_joins(self.joins, rate)[1]),
            "in a span marked bad": overlaps(onsets, times, self.bad_spans),
        }
        return pd.Series(np.select(list(faults.values()), list(faults), ""), dtype="str").replace("", np.nan)

    def _annotated(self, pattern: re.Pattern[str]) -> Array:
        notes = self.raw.annotations
        starts = notes.onset - self.raw.first_time
        chosen = np.array([bool(pattern.match(name)) for name in notes.description], bool)
        return np.column_stack([starts, starts + notes.duration])[chosen]


@dataclass(frozen=True)
class _CutRun:
    epochs: dict[Lock, xr.DataArray]
    trials: pd.DataFrame
    info: mne.Info
    bad_channels: list[str]
    dropped: Counter[str]
    projected: bool


def open_runs(folder: Path, subject: str, study: MegStudy) -> list[OpenRun]:
    """Reads only headers and tables, and raises the problems of all runs at once."""
    opened: list[OpenRun] = []
    problems: list[str] = []
    stimuli = known_stimuli(folder, COLUMNS["meg"])
    for run in find_runs(folder, subject, study):
        with noting(problems):
            raw = read_header(run)
            not_brain = sort_channels(raw.info, study, run.path, run.nearest("channels", ".tsv"))
            used = {*sensor_names(raw.info), *eye_names(raw.info)}
            raw.pick(
                [name for name, kind in channel_types(raw.info).items() if name in used or kind == "ref_meg"]
            )
            if not (table := run.nearest("events", ".tsv")):
                raise InputError(f"{run.path} has no *_events.tsv beside it. Add one, with a row per trial.")
            events = read_events(table, stimuli, raw.duration, raw.info["sfreq"], study)
            opened.append(OpenRun(run, raw, events, not_brain))
    waiting = [each.run.path.name for each in opened if cleaning.awaits_maxwell(each.raw.info)]
    if 0 < len(waiting) < len(opened):
        problems.append(
            f"{folder / subject}: {listing(waiting)} had no Maxwell filter, unlike the other runs. Give all "
            "runs as recorded, or all filtered."
        )
    refuse(dict.fromkeys(problems))
    return opened


def usable_trials(runs: list[OpenRun], settings: PreprocessMeg) -> pd.DataFrame:
    """The trials that `epoch_runs` will keep. Raises whatever it can refuse without reading a sample."""
    _require_memory(runs, settings)
    _common_position(runs)
    times = time_grid(settings.stimulus_window, settings.rate)
    reasons = pd.concat([each.why_unusable(each.trials["onset"].to_numpy(), times) for each in runs])
    trials = pd.concat([each.trials for each in runs], ignore_index=True)[reasons.isna().to_numpy()]
    rebuilt = MEG_TYPES if settings.maxwell and cleaning.awaits_maxwell(runs[0].raw.info) else ()
    good = [
        {name for name in sensor_names(info) if name not in info["bads"] or types[name] in rebuilt}
        for info, types in ((each.raw.info, channel_types(each.raw.info)) for each in runs)
    ]
    _require_something(runs, len(trials), len(set.intersection(*good)), Counter(reasons.dropna()))
    return trials


def _require_something(runs: list[OpenRun], n_trials: int, n_sensors: int, dropped: Counter[str]) -> None:
    if not (n_trials and n_sensors):
        raise InputError(
            f"{runs[0].run.path.parent}: {n_trials} trials and {n_sensors} channels are left. Dropped "
            f"trials: {listing(f'{n} ({why})' for why, n in dropped.items())}. Check the events, the marked "
            "channels and preprocess_meg.stimulus_window."
        )


def epoch_runs(runs: list[OpenRun], settings: PreprocessMeg) -> Epoched:
    usable_trials(runs, settings)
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
    eyes = [name for name in eye_names(done[0].info) if all(name in eye_names(each.info) for each in done)]
    _require_something(runs, len(trials), len(sensors), dropped)
    remap = movement > SAME_PLACE and not maxwell
    control = _concatenate([each.epochs["stimulus"].sel(sensor=eyes) for each in done]) if eyes else None
    epochs = _join(done, sensors, destination if remap else None)
    info = done[0].info
    info["dev_head_t"] = destination
    left_out = {name for each in done for name in sensor_names(each.info)} - set(sensors)
    bad = sorted(left_out.union(*(each.bad_channels for each in done)))
    steps = _steps(runs, maxwell, any(each.projected for each in done), remap, settings)
    notes = _notes(runs, maxwell, movement, left_out)
    quality = Quality("raw", bad, dict(dropped), sensor_rank(epochs["stimulus"].values), steps, notes)
    not_brain = list(dict.fromkeys(name for each in runs for name in each.not_brain))
    return Epoched(epochs, trials, info, quality, control, not_brain)


def _common_position(runs: list[OpenRun]) -> tuple[mne.Transform | None, float]:
    """The mean head position, and the farthest that any run lies from it, in metres."""
    positions = [each.raw.info["dev_head_t"] for each in runs]
    has_meg = set(runs[0].raw.get_channel_types()) & set(MEG_TYPES)
    if all(position is None for position in positions) or not has_meg:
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
    cleaning.bridge_gaps(data, map(info.ch_names.index, eye_names(info)))
    broken = ~np.isfinite(data).all(axis=1)
    info["bads"] = sorted({*info["bads"], *np.array(info.ch_names)[broken].tolist()})
    data[broken] = 0.0
    # The filters are linear, so their order is free, and bad channels stand out best without line noise.
    joins = around_joins(opened.joins, info["sfreq"])[0]
    cleaning.filter_band(data, info["sfreq"], joins, settings.high_pass, settings.low_pass)
    if settings.find_bad_channels:
        info["bads"] = cleaning.find_bad_channels(data, info, opened.run)
    bad_channels = list(info["bads"])
    if maxwell:
        info = cleaning.maxwell_filter(data, info, opened.run, destination, settings)
    # The Maxwell filter has discarded the projectors of the MEG, and left those of the EEG.
    good = [name for name in sensor_names(info) if name not in info["bads"]]
    if (projection := activate_projectors(info, good)) is not None:
        cleaning.transform(data, projection, np.isin(info.ch_names, good))

    trials = opened.trials
    trials.index = first_trial + np.arange(len(trials))
    epochs, dropped = _epochs(data, info, trials, opened, settings)
    kept = trials.loc[epochs["stimulus"]["trial"].values]
    return _CutRun(epochs, kept, info, bad_channels, dropped + opened.events.ignored, projection is not None)


def _epochs(
    data: Array, info: mne.Info, trials: pd.DataFrame, opened: OpenRun, settings: PreprocessMeg
) -> tuple[dict[Lock, xr.DataArray], Counter[str]]:
    """Epochs of the sensors and the eye channels, and the number of trials dropped for each reason."""
    kinds = {name: kind for name, kind in channel_types(info).items() if kind != "ref_meg"}
    names, types, rate = list(kinds), list(kinds.values()), info["sfreq"]
    if len(names) < len(data):
        data = data[np.isin(info.ch_names, names)]
    times = time_grid(settings.stimulus_window, settings.rate)
    reasons = opened.why_unusable(trials["onset"].to_numpy(), times)
    trials = trials[reasons.isna().to_numpy()]
    shown = trials["onset"].to_numpy()
    values = cut(data, rate, shown, times)
    baseline = values[:, :, times < 0].mean(axis=2, keepdims=True) * settings.baseline
    values -= baseline
    epochs: dict[Lock, xr.DataArray] = {
        "stimulus": labelled(values, trials.index.to_numpy(), names, types, times)
    }
    if settings.response_window and "response_time" in trials:
        onsets = shown + trials["response_time"].to_numpy()
        times = time_grid(settings.response_window, settings.rate)
        kept = opened.why_unusable(onsets, times).isna().to_numpy() & (onsets > shown)
        # A join after the stimulus would part the response from its baseline.
        kept &= ~((shown[:, None] < opened.joins) & (opened.joins < onsets[:, None])).any(axis=1)
        if kept.any():
            values = cut(data, rate, onsets[kept], times)
            values -= baseline[kept]
            epochs["response"] = labelled(values, trials.index[kept].to_numpy(), names, types, times)
    return epochs, Counter(reasons.dropna())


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
    return {lock: _concatenate(parts) for lock, parts in pieces.items()}


def _concatenate(runs: list[xr.DataArray]) -> xr.DataArray:
    return xr.concat(runs, "trial", coords="minimal", compat="override")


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


def _steps(
    runs: list[OpenRun], maxwell: bool, projected: bool, remap: bool, settings: PreprocessMeg
) -> list[str]:
    start, stop = settings.stimulus_window
    steps = {
        f"high-pass filtered at {settings.high_pass} Hz": settings.high_pass,
        f"low-pass filtered at {settings.low_pass:g} Hz": True,
        "searched for bad channels": settings.find_bad_channels,
        "Maxwell filtered (SSS)": maxwell,
        PROJECTED: projected,
        "brought to the runs' mean head position": remap or (maxwell and len(runs) > 1),
        f"cut from {start:g} to {stop:g} s around each stimulus": True,
        f"resampled to {settings.rate:g} Hz": True,
        "corrected by the mean before the stimulus": settings.baseline,
    }
    return [step for step, done in steps.items() if done]


def _notes(runs: list[OpenRun], maxwell: bool, movement: float, left_out: set[str]) -> list[str]:
    notes = {
        f"The Maxwell filter ran without a *_acq-{acq}_meg.{extension} file.": maxwell
        and not all(each.run.session_file("meg", acq) for each in runs)
        for acq, extension in ((cleaning.CALIBRATION, "dat"), (cleaning.CROSS_TALK, "fif"))
    }
    notes[f"The head lay up to {1000 * movement:.0f} mm from its mean position."] = movement > SAME_PLACE
    notes[f"Left out, as bad or absent in some run: {listing(sorted(left_out))}."] = bool(left_out)
    return [note for note, holds in notes.items() if holds]
