"""A study's epochs as responses to be predicted. At each time, the sensors stand for an ROI's voxels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.analyses.encoding.model.settings import SensorEncodingSettings
from brainlayers.analyses.encoding.model.voxels import MIN_OBJECTS, Targets, Voxels, noise_ceilings
from brainlayers.analyses.encoding.sensors.drift import without_drift
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.meg.shown_images import independent_parts, shown_stimuli
from brainlayers.numerics.baselines import runs_go_with_categories, shared_baselines
from brainlayers.numerics.run_splits import split_runs
from brainlayers.numerics.stats.latency import shared_times
from brainlayers.numerics.stats.shuffles import OBJECTS_PER_FOLD, null_order
from brainlayers.study.files.stimuli import STIMULI_FILE


@dataclass(frozen=True)
class SensorTargets:
    targets: Targets
    """Its `voxels` run through the times of one subject after another."""
    subjects: list[str]
    times: Array
    """Seconds."""
    ceilings: Array
    """subjects × times: the sensors' mean noise ceiling, or NaN where too few images were repeated."""


def shown_images(
    study: str | Path, subject: str, trials: pd.DataFrame, features: pd.DataFrame, stimuli: pd.DataFrame
) -> pd.Series:
    """Each trial's stimulus ID, or missing where it names none."""
    shown = shown_stimuli(subject, trials, features, stimuli)["stimulus"]
    if (count := stimuli["object"][shown.dropna()].nunique()) < MIN_OBJECTS:
        raise InputError(
            f"Encoding needs trials that name images of at least {MIN_OBJECTS} objects of {STIMULI_FILE}, "
            f"and {subject} of {study} has {count}. Give its trials a column stimulus_id, or take the study "
            "out of run.sensor_encoding."
        )
    return shown


def read_sensors(
    stores: Sequence[EpochStore],
    stimuli: pd.DataFrame,
    settings: SensorEncodingSettings,
    *,
    shuffle: bool = False,
) -> SensorTargets:
    """`stimuli` is the study's table. `shuffle` relabels each subject's images at random."""
    times = shared_times({s.subject: np.asarray(s.array("stimulus/time")) for s in stores}, stores[0].study)
    tables = {}
    for store in stores:
        trials = store.trials()
        shown = shown_images(store.study or store.path, store.subject, trials, store.features(), stimuli)
        if shuffle:
            names = np.array(sorted(set(shown.dropna())))
            order = null_order(len(names), settings.seed, f"{store.subject} sensors")
            shown = shown.map(dict(zip(names, names[order], strict=True)))
        tables[store.subject] = trials.assign(stimulus_id=shown)
    epochs = (store.epochs().sel(trial=tables[store.subject].index, time=times).values for store in stores)
    return sensor_targets(tables, epochs, times, stimuli, settings)


def sensor_targets(
    trials: dict[str, pd.DataFrame],
    epochs: Iterable[Array],
    times: Array,
    stimuli: pd.DataFrame,
    settings: SensorEncodingSettings,
) -> SensorTargets:
    """From each subject's table of `run`, `block` and `stimulus_id`, and their trials × sensors × times."""
    ids = pd.Index(sorted({name for table in trials.values() for name in table["stimulus_id"].dropna()}))
    stimuli = stimuli.reindex(index=ids, columns=["object", "category"])
    object_of = pd.factorize(stimuli["object"], sort=True)[0]
    voxels, ceilings, notes = [], [], []
    for (subject, table), data in zip(trials.items(), epochs, strict=True):
        image_of, run_of = ids.get_indexer(table["stimulus_id"]), pd.factorize(table["run"])[0]
        named, varying = image_of >= 0, (data != data[:1]).any(axis=(0, 2))
        if not named.all():
            notes.append(f"{subject}: {(~named).sum()} trials were left out, because they name no image.")
        if not varying.all():
            notes.append(f"{subject}: {(~varying).sum()} sensors were left out, because they are flat.")
        data = data.transpose(0, 2, 1)[..., varying]
        for own in (run_of == run for run in range(run_of.max() + 1)):
            # The mean of a run of very few objects is mostly their response.
            if len(set(object_of[image_of[own & named]])) >= OBJECTS_PER_FOLD:
                data[own] = (
                    without_drift(data[own]) if settings.remove_drift else data[own] - data[own].mean(0)
                )
        rows, image_of = np.unique(image_of[named], return_inverse=True)
        data, shown = data[named].reshape(len(image_of), -1), _counts(run_of[named], image_of)
        baselines = shared_baselines(shown, object_of[rows])
        confounded = runs_go_with_categories(shown, object_of[rows], stimuli["category"].iloc[rows])
        responses = _means(data, image_of, np.ones(len(data), bool))
        parts = independent_parts(table[named], image_of)[1]
        sides = split_runs(_counts(parts, image_of) > 0)[parts]
        halves = np.array([_means(data, image_of, sides == side) for side in (0, 1)])
        found = noise_ceilings(responses, halves, baselines)
        ceilings.append(
            np.full(len(times), np.nan) if found is None else found.reshape(len(times), -1).mean(1)
        )
        voxels += [
            Voxels(f"{time:g} s", subject, np.flatnonzero(varying), rows, own, None, baselines, confounded)
            for time, own in zip(times, np.split(responses, len(times), axis=1), strict=True)
        ]
    if lacking := [subject for subject, own in zip(trials, ceilings, strict=True) if np.isnan(own).all()]:
        notes.append(f"No ceiling, since too few images were shown twice to {listing(lacking)}.")
    return SensorTargets(
        Targets(list(ids), object_of, voxels, notes), list(trials), times, np.array(ceilings)
    )


def _counts(part_of: Array, image_of: Array) -> Array:
    """parts × images: the number of trials."""
    counts = np.zeros((part_of.max() + 1, image_of.max() + 1), int)
    np.add.at(counts, (part_of, image_of), 1)
    return counts


def _means(data: Array, image_of: Array, chosen: Array) -> Array:
    """images × columns: the mean of each image's `chosen` trials, or NaN."""
    means = pd.DataFrame(data[chosen], copy=False).groupby(image_of[chosen]).mean()
    return means.reindex(range(image_of.max() + 1)).to_numpy()
