"""When the MEG or EEG matches each layer and, with fMRI, each ROI, and the variance that all three share."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import fusion_figures as figures
from brainlayers.report.page import style
from brainlayers.report.page.parts import Section, Table, known_tables
from brainlayers.report.page.time_courses import FEW_TIMES

_MOST_NAMED = 8
_Row = Mapping[Hashable, Any]


def build(store: Store) -> Section:
    matches, curves = store.table("matches"), store.read("curves")
    is_roi = matches["roi"].notna().to_numpy()
    layers, measures = matches[~is_roi], {"unweighted": curves.isel(target=~is_roi)}
    if "weighted_curves" in store:
        measures["weighted"] = store.read("weighted_curves")
    model, deep = layers["model"].iloc[0], list(layers["model"][layers["model"].duplicated()].unique())
    title = "Fusion: where and when" if is_roi.any() else "Layers over time"
    section = Section(title, exclusions=store.attrs["notes"], methods=_methods(store))
    section.findings = _findings(store, matches, measures, model)
    section.blocks = [figures.best_layers(measures)]
    if deep:
        section.blocks.append(figures.all_layers(measures, deep))
        section.blocks.append(figures.depths(store.read("depth"), measures["unweighted"], deep))
    if is_roi.any():
        section.blocks.append(figures.rois(curves.isel(target=is_roi)))
        section.blocks.append(figures.shared(store.read("commonality"), model))
    section.blocks += _tables(store)
    return section


def _tables(store: Store) -> list[Table]:
    over = "objects and subjects" if store.attrs["tests_subjects"] else "objects, for these subjects"
    captions = {
        "matches": "Each unweighted match's peak after the stimulus, its onset, and when its distinct part "
        f"peaks, with 95% intervals over {over}. The p-values are corrected for all times and rows.",
        "weighted_matches": "The same for the layers with their channels reweighted at each time.",
        "depth_windows": "Each model's preferred depth, from 0 (first layer) to 1 (last), in windows that "
        "hold equal shares of its match.",
        "clusters": "The significant clusters. They show that there is a match; the onset says when.",
        "shared": "For each layer, the ROI and time at which its distinct part shares most variance with the "
        "MEG or EEG. The p-value is for the whole layer's share.",
        "subjects": "The subjects behind the RDMs over time.",
    }
    tables = {name: store.table(name) for name in captions if name in store}
    if "shared" in tables:
        tables["shared"] = _most_shared(tables["shared"])
    return known_tables(captions, tables)


def _most_shared(shared: pd.DataFrame) -> pd.DataFrame:
    best = shared[shared["distinct"] > 0].sort_values("distinct", ascending=False, kind="stable")
    return best.drop_duplicates(["model", "layer"]).sort_index()


def _findings(store: Store, matches: pd.DataFrame, measures: dict[str, xr.Dataset], model: str) -> list[str]:
    """About `model`, and the ROIs."""
    tables = {"unweighted": matches[matches["roi"].isna()]}
    if "weighted" in measures:
        tables["weighted"] = store.table("weighted_matches")
    found = {name: rows[rows["model"] == model].dropna(subset="peak_ms") for name, rows in tables.items()}
    layers, rois = found["unweighted"], matches.dropna(subset=["roi", "peak_ms"])
    findings = [f"The MEG or EEG matches no layer of {model} at any time after the stimulus."]
    if significant := [name for name, rows in found.items() if len(rows)]:
        findings = [_headline(found[significant[-1]], significant[-1], measures[significant[-1]])]
    windows = store.table("depth_windows")
    if len(windows := windows[windows["model"] == model]):
        ends = windows.iloc[np.unique([0, len(windows) - 1])].to_dict("records")
        depths = style.in_words([f"{_interval(row, 'depth', 'low', 'high')} {_window(row)}" for row in ends])
        findings.append(f"Its preferred depth, from 0 (first layer) to 1 (last), is {depths}.")
    few = len(measures["unweighted"]["time"]) <= FEW_TIMES
    if len(layers) > 1:
        findings.append(_latencies(layers, "layer", "of its layers", few))
    if layers["onset_ms"].notna().any():
        first = layers.nsmallest(1, "onset_ms").to_dict("records")[0]
        onset = _interval(first, "onset_ms", "onset_low_ms", "onset_high_ms")
        findings.append(f"The earliest onset, at half the peak, is that of {first['layer']}, at {onset}.")
    if len(rois):
        findings.append(_latencies(rois, "roi", "ROI", few))
    elif matches["roi"].notna().any():
        findings.append("The MEG or EEG matches no reliable ROI.")
    if "shared" in store and len(shared := _most_shared(store.table("shared")).query("model == @model")):
        homes = [f"{r['layer']} with {r['roi']} at {r['peak_ms']:.0f} ms" for r in shared.to_dict("records")]
        rest = [f"{len(homes) - _MOST_NAMED} more"] * (len(homes) > _MOST_NAMED)
        findings.append(
            "The layers' distinct parts share most variance as follows, with no test against the next best: "
            f"{style.in_words(homes[:_MOST_NAMED] + rest)}."
        )
    if any((rows["p_before_stimulus"] <= ALPHA).any() for rows in (matches, *tables.values())):
        findings.append(
            "There is a match before the stimulus too, so the order of trials or a filter may be at work, "
            "and the latencies are in doubt."
        )
    return findings


def _headline(layers: pd.DataFrame, measure: str, curves: xr.Dataset) -> str:
    best = layers.nlargest(1, "peak_score").to_dict("records")[0]
    lower, upper = curves["ceiling"].sel(time=best["peak_ms"] / 1000, method="nearest").values
    ceiling = f" The noise ceiling at that time is {lower:z.2f} to {upper:.2f}." if np.isfinite(lower) else ""
    return (
        f"The highest match of {best['model']} with the MEG or EEG is that of {best['layer']} at "
        f"{best['peak_ms']:.0f} ms, with "
        f"{measure} r = {_interval(best, 'peak_score', 'score_low', 'score_high')}, "
        f"{style.p_text(best['p'])}.{ceiling}{' The match lies above it.' * bool(best['above_ceiling'])}"
    )


def _latencies(rows: pd.DataFrame, name: str, which: str, few_times: bool) -> str:
    """In order of time. Of too many, the strongest."""
    kept = rows.nlargest(_MOST_NAMED, "peak_score").sort_index()
    rest = f" The table has {len(rows) - len(kept)} more." * (len(rows) > len(kept))
    if few_times:
        groups = [f"at {ms:.0f} ms for {style.in_words(own[name])}" for ms, own in kept.groupby("peak_ms")]
        return f"Of the few times given, the unweighted match is highest {', and '.join(groups)}.{rest}"
    times = [
        f"{_interval(row, 'distinct_ms', 'distinct_low_ms', 'distinct_high_ms')} for {row[name]}"
        for row in kept.sort_values("distinct_ms", kind="stable").to_dict("records")
    ]
    return f"The match with what is distinct to each {which} peaks at {style.in_words(times)}.{rest}"


def _interval(row: _Row, name: str, low: str, high: str) -> str:
    """`120 ms (105 to 135)` or `0.31 (0.22 to 0.40)`."""
    form, unit = ("z.0f", " ms") if name.endswith("_ms") else ("z.2f", "")
    ends = f" ({row[low]:{form}} to {row[high]:{form}})" if np.isfinite(row[low]) else ""
    return f"{row[name]:{form}}{unit}{ends}"


def _window(row: _Row) -> str:
    if row["from_ms"] == row["to_ms"]:
        return f"at {row['from_ms']:.0f} ms"
    return f"from {row['from_ms']:.0f} to {row['to_ms']:.0f} ms"


def _methods(store: Store) -> str:
    settings, many = store.settings["fuse_modalities"], store.attrs["tests_subjects"]
    with_rois, weighted = "commonality" in store, "weighted_curves" in store
    centred = "with each unit's mean over the objects removed" if store.attrs["centred"] else "not centred"
    sentences = [
        _recording_methods(store),
        f"Each subject's RDM was compared by Spearman's r with each layer's 1 − Pearson RDM, {centred}"
        + ", and with each ROI's mean ranks over its own subjects (Cichy et al. 2014)" * with_rois
        + ".",
        "For the weighted match, a ridge regression on the layer's channels' RDMs was fitted at each time, "
        "and scored on held-out objects and, where there were several, subjects." * weighted,
        f"Clusters of times were tested by {settings['permutations']:,} relabellings of the objects"
        + f" ({settings['weighted_permutations']:,} for weighted matches, each fitted again)" * weighted
        + ", corrected over times and targets by a step-down maximum statistic"
        + ", and also by a cluster test over subjects" * many
        + ".",
        "An onset is when a match reaches half its peak. A layer's distinct part is its weight in a "
        "generalised ridge regression on its model's layers, and its peak was sought among the times when "
        f"the whole match reached half its own. Intervals came from {settings['bootstraps']:,} bootstrap "
        f"samples of objects{' and subjects' * many}.",
        "Shared variance is the commonality coefficient of a layer and an ROI in the regression of the "
        "group's RDM, on ranks (Hebart et al. 2018). It counted as significant where all three RDMs matched "
        "each other." * with_rois,
    ]
    return style.joined(sentences)


def _recording_methods(store: Store) -> str:
    settings, subjects = store.settings["fuse_modalities"], store.table("subjects")
    if "cross_validation" not in subjects:
        return f"The study gave RDMs of {store.attrs['n_objects']} objects over time."
    parts = " or ".join(f"{kind}s" for kind in subjects["cross_validation"].unique())
    steps = f"Preprocessing: {'; '.join(store.attrs['steps'])}. " if store.attrs["steps"] else ""
    drift = f"Up to {settings['drift_terms']} slow cosines over each run's trials were removed. "
    distances = {
        "cosine": "the cosine distances of their centred patterns",
        "crossnobis": "Mahalanobis distances",
    }
    return (
        f"{steps}{drift if settings['drift_terms'] else ''}The sensors were whitened by their noise "
        f"covariance, shrunk by {settings['shrinkage']:g} towards its diagonal. At each time, the RDM of the "
        f"{store.attrs['n_objects']} objects held {distances[settings['distance']]}, cross-validated over "
        f"{parts}."
    )
