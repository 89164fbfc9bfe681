"""The analysis of `fuse_modalities`, and its store. docs/fusion.md describes both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.fusion.matching.commonality import commonality, shared_p
from brainlayers.analyses.fusion.matching.courses import Course, ceilings
from brainlayers.analyses.fusion.matching.depths import write_depths
from brainlayers.analyses.fusion.matching.distinct import distinct_courses, distinct_parts
from brainlayers.analyses.fusion.matching.inference import between_p, cluster_p, relabelled_matches
from brainlayers.analyses.fusion.matching.latencies import subject_peaks
from brainlayers.analyses.fusion.matching.matches import Match, Matcher
from brainlayers.analyses.fusion.matching.settings import FusionSettings
from brainlayers.analyses.fusion.matching.summary import cluster_table, enter_matches, match_row
from brainlayers.analyses.fusion.matching.targets import MatchTarget, stored_layers, stored_rois
from brainlayers.analyses.fusion.recordings import Recordings
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.core.store import Store, StoreWriter
from brainlayers.core.trees import Metrics
from brainlayers.matching.settings import RidgeSettings
from brainlayers.networks.layer_store import LayerStore
from brainlayers.numerics.rdms.distances import square
from brainlayers.numerics.stats.latency import after_event, peak_samples
from brainlayers.numerics.stats.ranks import unit_ranks
from brainlayers.numerics.stats.significance import ALPHA, MIN_SUBJECTS
from brainlayers.numerics.weighting.ridge import held_out_pairs

KIND = "fusion"


def fuse(
    store: StoreWriter,
    recordings: Recordings,
    models: Sequence[LayerStore],
    rsa: Store | None,
    settings: FusionSettings,
    ridge: RidgeSettings,
    *,
    centre: bool = True,
) -> None:
    """Fill a store of `KIND`. Without `models`, the layers' plain RDMs come from `rsa`, as the ROIs' do."""
    stored = stored_rois(rsa, recordings.objects) if rsa else []
    described = [{"model": m.model, "description": m.description, "modules": m.modules} for m in models]
    if rsa and not models:
        stored, described = stored + stored_layers(rsa, recordings.objects), rsa.attrs["models"]
    matcher = Matcher(recordings, settings, ridge, centre=centre)
    matches, notes = matcher.match_all(stored, models)
    n_rois = sum(bool(match.target.roi) for match in matches)
    if n_rois == len(matches):
        raise InputError("No layer can be matched over time. Name a model under run.rsa_models.", *notes)

    targets, times = [match.target for match in matches], recordings.times
    z = relabelled_matches(matcher.group, np.array([target.rdm for target in targets]), matcher.orders)
    p = cluster_p(list(z), [match.plain.by_subject for match in matches], times, settings.seed)
    p[[not target.reliable for target in targets]] = np.nan
    parts = distinct_parts(np.array([t.unranked for t in targets]), np.array([t.model for t in targets]))
    _write_plain(store, matcher, matches, parts, p)
    tested = {"unweighted": (targets, p)}
    if weighted := [match.weighted for match in matches if match.weighted]:
        tested["weighted"] = targets[n_rois:], _write_weighted(store, matcher, targets[n_rois:], weighted)
    store.write_table("clusters", cluster_table(tested, times))
    write_depths(store, matches[n_rois:], p[n_rois:], described, recordings)
    if n_rois:
        _write_shared(store, matcher, targets, parts, p)
    _write_rdms(store, recordings)
    store.attrs.update(
        models=described,
        centred=centre if models or not rsa else rsa.settings.get("fit_rsa", {}).get("centre", False),
        steps=recordings.steps,
        n_objects=len(recordings.objects),
        tests_subjects=len(recordings.rdms) >= MIN_SUBJECTS,
        notes=[*recordings.notes, *notes],
    )


def _write_plain(
    store: StoreWriter, matcher: Matcher, matches: Sequence[Match], parts: Array, p: Array
) -> None:
    """`curves`, `matches` with their metrics, and `layer_peaks`."""
    recordings, settings = matcher.recordings, matcher.settings
    times, targets, plain = recordings.times, [m.target for m in matches], [m.plain for m in matches]
    contrasted = distinct_courses(parts, unit_ranks(recordings.rdms), matcher.counts, settings.seed)
    # A target with no family has nothing to be set apart from.
    has_family = pd.Series([target.model for target in targets]).duplicated(keep=False)
    distinct = [
        own if shared else whole for own, whole, shared in zip(contrasted, plain, has_family, strict=True)
    ]
    ceiling = ceilings(recordings.rdms, recordings.halves, [np.arange(parts.shape[1])], matcher.counts)
    curves = _curves(recordings, targets, plain, p, ceiling)
    curves["distinct"] = ("target", "subject", "time"), np.array([own.by_subject for own in distinct])
    store.write("curves", curves)

    of_distinct = settings.latency == "distinct"
    rows = [
        match_row(target, whole, own_p, times, ceiling[1], own, peak_of_distinct=of_distinct)
        for target, whole, own, own_p in zip(targets, plain, distinct, p, strict=True)
    ]
    store.write_table("matches", pd.DataFrame(rows))
    enter_matches(Metrics(store.attrs), rows)
    layers = [number for number, target in enumerate(targets) if target.model]
    peaks = [subject_peaks((distinct if of_distinct else plain)[i], 1000 * times, plain[i]) for i in layers]
    arrays: dict[str, Any] = {
        "peak_ms": (("entry", "subject", "sample"), np.array(peaks, np.float32)),
        "matched": ("entry", [rows[i]["p"] <= ALPHA for i in layers]),
    }
    coords = _labels([targets[i] for i in layers], "entry", "model", "layer") | {"subject": curves["subject"]}
    store.write("layer_peaks", xr.Dataset(arrays, coords, {"n_objects": len(recordings.objects)}))


def _write_weighted(
    store: StoreWriter, matcher: Matcher, targets: Sequence[MatchTarget], fits: Sequence[tuple[Course, Array]]
) -> Array:
    """`weighted_curves`, and `weighted_matches` with their metrics. Returns p, layers × times."""
    recordings, (courses, z) = matcher.recordings, zip(*fits, strict=True)
    p = cluster_p(z, [course.by_subject for course in courses], recordings.times, matcher.settings.seed)
    ceiling = ceilings(recordings.rdms, recordings.halves, held_out_pairs(matcher.splits), matcher.counts)
    store.write("weighted_curves", _curves(recordings, targets, courses, p, ceiling))
    rows = [match_row(*own, recordings.times, ceiling[1]) for own in zip(targets, courses, p, strict=True)]
    store.write_table("weighted_matches", pd.DataFrame(rows))
    enter_matches(Metrics(store.attrs), rows, "weighted")
    return p


def _curves(
    recordings: Recordings,
    targets: Sequence[MatchTarget],
    courses: Sequence[Course],
    p: Array,
    ceiling: Array,
) -> xr.Dataset:
    arrays = {
        "scores": (("target", "subject", "time"), np.array([course.by_subject for course in courses])),
        "band": (("target", "bound", "time"), np.array([course.band for course in courses])),
        "p": (("target", "time"), p),
        "ceiling": (("bound", "time"), ceiling),
    }
    coords = {
        "subject": list(recordings.subjects["subject"]),
        "time": recordings.times,
        "bound": ["lower", "upper"],
    }
    return xr.Dataset(arrays, {**_labels(targets, "target", "roi", "model", "layer"), **coords})


def _write_shared(
    store: StoreWriter, matcher: Matcher, targets: Sequence[MatchTarget], parts: Array, p: Array
) -> None:
    """`commonality` and `shared`, of the group's RDM: each subject's squares would be mostly noise."""
    n_rois = sum(bool(target.roi) for target in targets)
    rois, layers = np.split(np.array([target.rdm for target in targets]), [n_rois])
    shared = commonality(matcher.group, rois, layers)
    arrays = {
        "shared": shared,
        "distinct": commonality(matcher.group, rois, parts[n_rois:], ranked=False),
        "p": shared_p(shared, p, between_p(rois, layers, matcher.orders)),
    }
    coords = _labels(targets[n_rois:], "entry", "model", "layer") | _labels(targets[:n_rois], "roi", "roi")
    variance = xr.Dataset(
        {name: (("entry", "roi", "time"), values) for name, values in arrays.items()},
        {**coords, "time": matcher.recordings.times},
    )
    store.write("commonality", variance)
    store.write_table("shared", _shared_table(variance.isel(roi=[t.reliable for t in targets[:n_rois]])))


def _shared_table(variance: xr.Dataset) -> pd.DataFrame:
    """The layers and ROIs that share variance, at the significant time when the distinct share peaks."""
    times = variance["time"].values
    distinct = np.where((variance["p"].values <= ALPHA) & after_event(times), variance["distinct"], -np.inf)
    peaks = xr.DataArray(peak_samples(distinct, times), dims=("entry", "roi"))
    table = variance.isel(time=peaks).to_dataframe(["entry", "roi"]).reset_index()
    table = table.assign(peak_ms=1000 * table["time"])[np.isfinite(distinct).any(axis=2).ravel()]
    return table[["model", "layer", "roi", "peak_ms", "shared", "distinct", "p"]]


def _write_rdms(store: StoreWriter, recordings: Recordings) -> None:
    coords = {
        "subject": list(recordings.subjects["subject"]),
        "time": recordings.times,
        "object": recordings.objects,
        "other_object": recordings.objects,
    }
    store.write("rdms", xr.Dataset({"rdms": (tuple(coords), square(recordings.rdms))}, coords))
    store.write_table("subjects", recordings.subjects)


def _labels(targets: Sequence[MatchTarget], dimension: str, *names: str) -> dict[str, Any]:
    return {name: (dimension, np.array([getattr(t, name) for t in targets], object)) for name in names}
