"""The analysis of `fuse_modalities`, and its store. docs/fusion.md describes it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.limits import require_memory
from brainlayers.core.store import Store, StoreWriter
from brainlayers.core.trees import Tree, branch
from brainlayers.fusion.distinct import distinct_parts
from brainlayers.fusion.inference import match_p, peak_latencies, shared_p
from brainlayers.fusion.matching import ceilings, commonality, unit_ranks
from brainlayers.fusion.recordings import Recordings, read_recordings
from brainlayers.fusion.settings import FusionSettings
from brainlayers.fusion.targets import Targets, measured_objects, read_targets
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.rsa.rdms import square
from brainlayers.stats.latency import after_event, peak_samples
from brainlayers.stats.significance import ALPHA, MIN_SUBJECTS

KIND = "fusion"


def fuse(
    store: StoreWriter,
    rsa: Store,
    epochs: Sequence[EpochStore],
    stimuli: pd.DataFrame,
    settings: FusionSettings,
    *,
    shuffle: bool = False,
) -> None:
    """Fill a store of `KIND`."""
    recordings = read_recordings(epochs, stimuli, measured_objects(rsa), settings, shuffle=shuffle)
    targets = read_targets(rsa, recordings.objects)
    times, n_rois = recordings.times, targets.n_rois
    require_memory(
        len(targets.rdms) * len(times) * max(16 * settings.permutations, 48 * settings.bootstraps),
        f"Matching {len(targets.rdms)} ROIs and layers at {len(times)} times",
        "Lower fuse_modalities.permutations or bootstraps, or preprocess_meg.rate.",
    )
    recorded, ranks = unit_ranks(recordings.rdms), unit_ranks(targets.rdms)
    distinct = distinct_parts(targets.unranked, targets.labels["model"].to_numpy())
    p, p_between = match_p(recorded, ranks, n_rois, settings.permutations, settings.seed)
    timed = distinct if settings.latency == "distinct" else ranks
    peaks = peak_latencies(recorded, ranks, timed, 1000 * times, settings.bootstraps, settings.seed)

    curves = _curves(recordings, targets, recorded, {"scores": ranks, "distinct": distinct}, p)
    variance = _variance(recorded, ranks, distinct, curves, p_between)
    matches = _match_table(curves, targets, peaks.of_mean)
    layer_peaks = {
        "peak_ms": (("entry", "subject", "sample"), peaks.by_subject[n_rois:].astype(np.float32)),
        "matched": ("entry", matches["p"].to_numpy()[n_rois:] <= ALPHA),
    }
    entries = {"model": variance["model"], "layer": variance["layer"], "subject": curves["subject"]}
    n_objects = {"n_objects": len(recordings.objects)}
    store.write("layer_peaks", xr.Dataset(layer_peaks, entries, n_objects))
    store.write("curves", curves)
    store.write("commonality", variance)
    _write_rdms(store, recordings)
    store.write_table("matches", matches)
    store.write_table("shared", _shared_table(variance.isel(roi=targets.reliable[:n_rois])))
    store.write_table("subjects", recordings.subjects)
    metrics, intervals = _summarise(matches)
    store.attrs.update(
        n_objects,
        metrics=metrics,
        intervals=intervals,
        tests_subjects=len(epochs) >= MIN_SUBJECTS,
        notes=[*recordings.notes, *targets.notes],
    )


def _curves(
    recordings: Recordings, targets: Targets, recorded: Array, matched: dict[str, Array], p: Array
) -> xr.Dataset:
    halves = None if recordings.halves is None else unit_ranks(recordings.halves)
    arrays = {name: (("subject", "time", "target"), recorded @ rdms.T) for name, rdms in matched.items()}
    rest = {"p": (("target", "time"), p), "ceiling": (("bound", "time"), ceilings(recorded, halves))}
    labels = {name: ("target", column.to_numpy(object)) for name, column in targets.labels.items()}
    coords = {
        "subject": list(recordings.subjects["subject"]),
        "time": recordings.times,
        "bound": ["lower", "upper"],
    }
    return xr.Dataset({**arrays, **rest}, {**labels, **coords}).transpose("target", ..., "time")


def _variance(
    recorded: Array, ranks: Array, distinct: Array, curves: xr.Dataset, p_between: Array
) -> xr.Dataset:
    """Of the group's RDM: a mean of each subject's squared matches would be mostly noise."""
    n_rois = p_between.shape[1]
    group, rois, layers = unit_ranks(recorded.mean(axis=0)), ranks[:n_rois], ranks[n_rois:]
    entries = {name: ("entry", curves[name].values[n_rois:]) for name in ("model", "layer")}
    shared = commonality(group, rois, layers)
    arrays = {
        "shared": shared,
        "distinct": commonality(group, rois, distinct[n_rois:]),
        "p": shared_p(shared, curves["p"].values, p_between),
    }
    coords = {**entries, "roi": curves["roi"].values[:n_rois], "time": curves["time"].values}
    return xr.Dataset({name: (("entry", "roi", "time"), values) for name, values in arrays.items()}, coords)


def _match_table(curves: xr.Dataset, targets: Targets, peaks: Array) -> pd.DataFrame:
    """A curve that is nowhere significant has no latency, nor has an unreliable ROI."""
    p, after = curves["p"].values, after_event(curves["time"].values)
    least = p[:, after].min(axis=1)
    peak_ms, low, high = np.where((least <= ALPHA) & targets.reliable, peaks.T, np.nan)
    return targets.labels.assign(
        peak_score=curves["scores"].mean("subject").values[:, after].max(axis=1).astype(float),
        peak_ms=peak_ms,
        low_ms=low,
        high_ms=high,
        p=least,
        p_before_stimulus=p[:, ~after].min(axis=1) if not after.all() else np.nan,
    )


def _shared_table(variance: xr.Dataset) -> pd.DataFrame:
    """The layers and ROIs that share variance, at the significant time when the distinct share peaks."""
    times = variance["time"].values
    distinct = np.where((variance["p"].values <= ALPHA) & after_event(times), variance["distinct"], -np.inf)
    peaks = xr.DataArray(peak_samples(distinct, times), dims=("entry", "roi"))
    table = variance.isel(time=peaks).to_dataframe(["entry", "roi"]).reset_index()
    table = table.assign(peak_ms=1000 * table["time"])[np.isfinite(distinct).any(axis=2).ravel()]
    return table[["model", "layer", "roi", "peak_ms", "shared", "distinct", "p"]]


def _summarise(matches: pd.DataFrame) -> tuple[Tree, Tree]:
    metrics: Tree = {}
    intervals: Tree = {}
    for row in matches.to_dict("records"):
        path = ["rois", row["roi"]] if row["roi"] else ["models", row["model"], row["layer"]]
        branch(metrics, path).update({name: row[name] for name in ("peak_score", "peak_ms", "p")})
        if np.isfinite(row["peak_ms"]):
            branch(intervals, path)["peak_ms"] = [row["low_ms"], row["high_ms"]]
    return metrics, intervals


def _write_rdms(store: StoreWriter, recordings: Recordings) -> None:
    coords = {
        "subject": list(recordings.subjects["subject"]),
        "time": recordings.times,
        "object": recordings.objects,
        "other_object": recordings.objects,
    }
    store.write("rdms", xr.Dataset({"rdms": (tuple(coords), square(recordings.rdms))}, coords))
