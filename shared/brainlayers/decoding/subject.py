"""Decoding every feature of one subject's epochs."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, spelling_hint
from brainlayers.core.progress import progress
from brainlayers.core.store import StoreWriter
from brainlayers.decoding.decoder import Decoders
from brainlayers.decoding.dynamics import linear_and_categorical
from brainlayers.decoding.folds import Split, drift_proof_splits, persists, sharing_folds, stratified_splits
from brainlayers.decoding.score_store import Decoded
from brainlayers.decoding.settings import DecodeSettings, StudyFeatures
from brainlayers.decoding.solvers import sigmoid
from brainlayers.decoding.targets import Target, make_targets, to_target
from brainlayers.meg.epoch_store import EpochStore, Lock

_EVIDENCE_LEVELS = 8


def decode_subject(
    store: StoreWriter, epochs: EpochStore, study: StudyFeatures, settings: DecodeSettings, shuffle: bool
) -> None:
    """Fill a `ScoreStore`."""
    labels = epochs.features()
    if shuffle:
        rng = np.random.default_rng([settings.seed, zlib.crc32(epochs.subject.encode())])
        labels = labels.iloc[rng.permutation(len(labels))].set_axis(labels.index)
    pair = _evidence_and_category(labels, study, epochs)
    wanted = list(dict.fromkeys([*(study.features or labels), *filter(None, [study.category])]))
    # Another subject may have a feature that this one lacks, so only the summary can refuse it.
    store.attrs.update(subject=epochs.subject, columns=list(labels), wanted=wanted, decoded={}, skipped={})
    store.write_table("labels", labels.reset_index())
    for lock in epochs.locks:
        data = epochs.epochs(lock)
        table = labels.reindex(index=data["trial"].values, columns=wanted)
        targets, store.attrs["skipped"][lock] = make_targets(table, settings.n_folds)
        if not targets:
            continue
        splits = _splits(targets, epochs.trials().loc[table.index], settings)
        scores: dict[str, Array] = {}
        for values, folds in progress(sharing_folds(targets, splits), f"Decoding {epochs.subject}"):
            decoders = Decoders(data.values, values, folds, alpha=settings.alpha, c=settings.c)
            scores |= decoders.generalization_by_fold() if lock == "stimulus" else decoders.scores_by_fold()
            if lock == "stimulus" and pair and (name := pair[1].name) in values:
                regression = _regress(decoders.predictions(name), *pair, splits[name], settings)
                store.write("regression", regression.assign_coords(time=_times(data)))
        _write_scores(store, lock, {target.name: scores[target.name] for target in targets}, _times(data))
        store.attrs["decoded"][lock] = [
            (target.name, asdict(_describe(target, splits[target.name], len(scores[target.name]), settings)))
            for target in targets
        ]
        # One lock's epochs at a time are in memory.
        del data, decoders


def _evidence_and_category(
    labels: pd.DataFrame, study: StudyFeatures, epochs: EpochStore
) -> tuple[Target, Target] | None:
    """The pair to regress on. One that the parameters name must fit; the default need not."""
    place, pair = f"studies.{epochs.study}.decode", []
    for role, given, n_classes, expected in [
        ("evidence", study.evidence, 0, "numbers with three or more values"),
        ("category", study.category, 2, "two values"),
    ]:
        target = to_target(labels[given or role]) if (given or role) in labels else None
        if target and len(target.classes) == n_classes and len(np.unique(target.values[target.known])) > 1:
            pair.append(target)
        elif study.evidence or study.category:
            raise InputError(
                f"{place}.{role} should name a feature that holds {expected}, but in {epochs.path} "
                f"'{given or role}' is not one. The features are {listing(labels)}."
                + ("" if target else spelling_hint(given or role, labels.columns))
            )
    return (pair[0], pair[1]) if len(pair) == 2 else None


def _splits(targets: Sequence[Target], trials: pd.DataFrame, settings: DecodeSettings) -> dict[str, Split]:
    if settings.folds == "stratified":
        return stratified_splits(targets, settings.n_folds, settings.seed)
    groupings = {
        "run": trials.groupby("run", sort=False).ngroup().to_numpy(),
        "block": trials.groupby(["run", "block"], sort=False).ngroup().to_numpy(),
    }
    return drift_proof_splits(targets, groupings, settings.n_folds, settings.seed)


def _describe(target: Target, split: Split, n_folds: int, settings: DecodeSettings) -> Decoded:
    blocked = settings.folds == "blocks" and persists(target)
    return Decoded(target.measure, target.chance, int(target.known.sum()), n_folds, split.unit, blocked)


def _times(data: xr.DataArray) -> Array:
    """Rounded, so that subjects with the same samples have the same labels."""
    return data["time"].values.round(6) + 0.0


def _write_scores(store: StoreWriter, lock: Lock, scores: dict[str, Array], times: Array) -> None:
    """`scores` are folds × times × times if stimulus-locked, and otherwise folds × times."""
    coords = {"feature": list(scores), "time": times}
    curves = np.full((len(scores), max(map(len, scores.values())), len(times)), np.nan)
    for row, folds in zip(curves, scores.values(), strict=True):
        row[: len(folds)] = folds.diagonal(axis1=1, axis2=2) if lock == "stimulus" else folds
    store.write(lock, xr.Dataset({"scores": (("feature", "fold", "time"), curves)}, coords))
    if lock == "stimulus":
        means = np.stack([folds.mean(axis=0) for folds in scores.values()], dtype=np.float32)
        matrices = {"scores": (("feature", "train_time", "time"), means)}
        store.write("generalization", xr.Dataset(matrices, {**coords, "train_time": times}))


def _regress(
    log_odds: Array, evidence: Target, category: Target, split: Split, settings: DecodeSettings
) -> xr.Dataset:
    """The linear and categorical coefficients, and the mean predicted probability at each evidence level."""
    both = evidence.known & category.known
    amounts, probabilities = evidence.values[both], sigmoid(log_odds[both])
    predictions = log_odds[both] if settings.predictions == "log_odds" else probabilities
    coefficients = linear_and_categorical(predictions, amounts, category.values[both], split.fold_of[both])
    binned = len(np.unique(amounts)) > 2 * _EVIDENCE_LEVELS
    levels = 1 + pd.qcut(amounts, _EVIDENCE_LEVELS, labels=False, duplicates="drop") if binned else amounts
    by_level = pd.DataFrame(probabilities).groupby(levels.round(6)).mean()
    return xr.Dataset(
        {
            "coefficients": (("term", "time"), coefficients),
            "probability": (("level", "time"), by_level.values),
        },
        {"term": ["linear", "categorical"], "level": by_level.index.to_numpy(float)},
        {
            "evidence": evidence.name,
            "category": category.name,
            "class": category.classes[1],
            "binned": binned,
        },
    )
