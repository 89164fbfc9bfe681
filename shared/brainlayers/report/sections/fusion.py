"""When the MEG or EEG matches each ROI and each layer, and the variance that all three share."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from brainlayers.core.store import Store
from brainlayers.report import style
from brainlayers.report.parts import Figure, Section, Table
from brainlayers.stats.latency import sample_spacing
from brainlayers.stats.significance import ALPHA

_MOST_NAMED = 8
_MOST_LAYERS_DRAWN = 8
_BARS = "Bars underneath mark the significant times."
_LATENCIES = "Dots mark the latencies, with their 95% intervals."


def build(store: Store) -> Section:
    matches, shared, curves = store.table("matches"), store.table("shared"), store.read("curves")
    rois, layers = matches.dropna(subset="roi"), matches.dropna(subset="model")
    model = layers["model"].iloc[0]
    best = shared[shared["distinct"] > 0].sort_values("distinct", ascending=False, kind="stable")
    best = best.drop_duplicates(["model", "layer"]).sort_index()
    section = Section("Fusion: where and when", exclusions=store.attrs["notes"])
    section.findings = _findings(matches, best[best["model"] == model], model)
    timed = "distinct" if store.settings["fuse_modalities"]["latency"] == "distinct" else "scores"
    over = "objects and subjects" if store.attrs["tests_subjects"] else "objects, for these subjects"
    section.blocks = [
        _roi_figure(rois, curves, timed),
        _layer_figure(layers, curves, timed),
        _shared_figure(store.read("commonality"), model),
        Table(
            "matches",
            matches,
            "Each match's highest value after the stimulus, and its latency with a 95% interval over "
            f"{over}. The p-values are corrected for all times, ROIs and layers.",
        ),
    ]
    if len(best):
        caption = (
            "For each layer, the ROI and time at which its distinct part shares most variance with the MEG "
            "or EEG. The p-value is for the whole layer's share."
        )
        section.blocks.append(Table("shared", best, caption))
    section.blocks.append(Table("subjects", store.table("subjects"), "The trials behind the RDMs over time."))
    section.methods = _methods(store)
    return section


def _findings(matches: pd.DataFrame, shared: pd.DataFrame, model: str) -> list[str]:
    found = matches.dropna(subset="peak_ms")
    rois, layers = found.dropna(subset="roi"), found[found["model"] == model]
    if found.empty:
        findings = ["The MEG or EEG matches no reliable ROI and no layer at any time after the stimulus."]
    else:
        findings = [
            f"In the MEG or EEG, the ROIs' latencies (95% intervals) are {_peaks(rois, 'roi')}."
            if len(rois)
            else "The MEG or EEG matches no reliable ROI.",
            f"The latencies of {model} are {_peaks(layers, 'layer')}."
            if len(layers)
            else f"The MEG or EEG matches no layer of {model}.",
        ]
    if len(shared):
        homes = [
            f"{row['layer']} with {row['roi']} at {row['peak_ms']:.0f} ms"
            for row in shared.to_dict("records")
        ]
        findings.append(
            f"The layers' distinct parts share most variance as follows, with no test against the next best: "
            f"{_some(homes)}."
        )
    if (matches["p_before_stimulus"] <= ALPHA).any():
        findings.append(
            "There is a match before the stimulus too, so the order of trials or a filter may be at work, "
            "and the latencies are in doubt."
        )
    return findings


def _peaks(rows: pd.DataFrame, name: str) -> str:
    """In order of time. Of too many, the strongest."""
    kept = rows.nlargest(_MOST_NAMED, "peak_score").sort_values("peak_ms", kind="stable")
    times = [
        f"{row['peak_ms']:.0f} ms for {row[name]} ({row['low_ms']:z.0f} to {row['high_ms']:.0f})"
        for row in kept.to_dict("records")
    ]
    return style.in_words(times + [f"{len(rows) - len(kept)} more in the table"] * (len(rows) > len(kept)))


def _some(phrases: list[str]) -> str:
    rest = [f"{len(phrases) - _MOST_NAMED} more"] * (len(phrases) > _MOST_NAMED)
    return style.in_words(phrases[:_MOST_NAMED] + rest)


def _roi_figure(rois: pd.DataFrame, curves: xr.Dataset, timed: str) -> Figure:
    n_colours, has_ceiling = len(style.COLOURS), bool(np.isfinite(curves["ceiling"]).any())
    groups = [rois.iloc[start : start + n_colours] for start in range(0, len(rois), n_colours)]
    columns = 3 if has_ceiling and len(groups) == 1 else 2
    canvas, axes = style.panels(2 * len(groups) + has_ceiling, columns, size=(10 / columns, 3))
    for number, own in enumerate(groups):
        _draw_family(axes[2 * number : 2 * number + 2], curves, own, "roi", timed, style.COLOURS)
    caption = (
        "The match of the MEG or EEG's RDM with each ROI's, and with what sets that ROI apart from the "
        f"others, averaged over subjects. {_BARS} {_LATENCIES}"
    )
    if has_ceiling:
        ms, (lower, upper) = 1000 * curves["time"].values, curves["ceiling"].values
        axes[-1].fill_between(ms, lower, upper, color=style.CEILING, linewidth=0)
        axes[-1].plot(ms, lower, color="0.3", linewidth=1)
        _dress(axes[-1], "Noise ceiling", "Spearman's r")
        caption += " The ceiling lies in the grey band. With few subjects, even noise has a high upper bound."
    return Figure("rois", canvas, caption)


def _layer_figure(layers: pd.DataFrame, curves: xr.Dataset, timed: str) -> Figure:
    alone = layers.groupby("model")["layer"].transform("size") == 1
    groups = [own for _, own in layers[~alone].groupby("model", sort=False)]
    canvas, axes = style.panels(2 * len(groups) + int(alone.any()), columns=2, size=(5, 2.7))
    for number, own in enumerate(groups):
        colours = colormaps[style.SEQUENTIAL](np.linspace(0, 0.9, len(own)))
        _draw_family(axes[2 * number : 2 * number + 2], curves, own, "layer", timed, colours)
    if alone.any():
        _draw_family(axes[-1:], curves, layers[alone], "model", "scores", style.COLOURS)
    caption = (
        "The match of the MEG or EEG's RDM with each layer's, and with what sets that layer apart from its "
        f"model's others. {_BARS} {_LATENCIES}"
    )
    return Figure("layers", canvas, caption)


def _shared_figure(variance: xr.Dataset, model: str) -> Figure:
    entries = np.flatnonzero(variance["model"].values == model)
    entries = entries[np.unique(np.linspace(0, len(entries) - 1, _MOST_LAYERS_DRAWN).round().astype(int))]
    strongest = np.argsort(-variance["shared"][entries].max(["entry", "time"]).values)
    variance = variance.isel(entry=entries, roi=np.sort(strongest[: len(style.COLOURS)]))
    size = (min(4.5, max(2, 10 / len(entries))), 2.6)
    canvas, axes = style.panels(2 * len(entries), columns=len(entries), size=size, sharey="row")
    for number, layer in enumerate(variance["layer"].values):
        own, above, below = variance.isel(entry=number), axes[number], axes[len(entries) + number]
        _draw(above, 100 * own["shared"], style.COLOURS, own["p"])
        _draw(below, 100 * own["distinct"], style.COLOURS)
        _dress(above, layer, "" if number else "Shared variance (%)")
        _dress(below, "", "" if number else "By its distinct part (%)")
    canvas.legend(axes[0].lines[: variance.sizes["roi"]], variance["roi"].values, loc="outside right upper")
    caption = (
        f"Above, the variance of the MEG or EEG's RDM that a layer of {model} and an ROI both explain. "
        f"{_BARS} Below, the same for what sets the layer apart from the others. It is negative where the "
        "two explain more together than apart."
    )
    return Figure("shared", canvas, caption)


def _draw_family(
    axes: list[Axes], curves: xr.Dataset, rows: pd.DataFrame, name: str, timed: str, colours: Any
) -> None:
    """The whole matches in the first panel, and the distinct ones in the second, if there is one."""
    own = curves.isel(target=rows.index.to_numpy()).mean("subject")
    family = {"roi": "ROIs", "layer": rows["model"].iloc[0], "model": "Models of one layer"}[name]
    titles = {"scores": family, "distinct": f"{family}: distinct parts"}
    for panel, (array, title) in zip(axes, titles.items(), strict=False):
        lines = _draw(panel, own[array], colours, own["p"] if array == "scores" else None)
        for line, row in zip(lines, rows.to_dict("records"), strict=True):
            if array == timed and np.isfinite(row["peak_ms"]):
                height = np.interp(row["peak_ms"], *np.transpose(line.get_xydata()))
                panel.plot(row["peak_ms"], height, "o", color=line.get_color(), markersize=4)
                panel.hlines(height, row["low_ms"], row["high_ms"], color=line.get_color(), linewidth=0.7)
        _dress(panel, title, "Spearman's r" if array == "scores" else "r")
    axes[-1].legend(lines, rows[name], loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(rows) // 12)


def _draw(axes: Axes, values: xr.DataArray, colours: Any, p: xr.DataArray | None = None) -> list[Line2D]:
    """Curves × times, and under them a bar for each curve's significant times."""
    ms = 1000 * values["time"].values
    lines = [
        axes.plot(ms, curve, color=colours[number % len(colours)], linewidth=1.2)[0]
        for number, curve in enumerate(values.values)
    ]
    if p is not None:
        half_sample = sample_spacing(ms) / 2
        for number, (line, own) in enumerate(zip(lines, p.values, strict=True)):
            edges = np.flatnonzero(np.diff(own <= ALPHA, prepend=False, append=False))
            height = 0.2 * (1 - (number + 0.5) / max(len(lines), 5))
            for start, stop in zip(ms[edges[::2]], ms[edges[1::2] - 1], strict=True):
                span = (start - half_sample, stop + half_sample)
                axes.axvspan(*span, height - 0.008, height + 0.008, color=line.get_color(), linewidth=0)
        # Room for the bars.
        axes.update_datalim([(ms[0], values.min() - 0.25 * np.ptp(values.values))])
    return lines


def _dress(axes: Axes, title: str, label: str) -> None:
    axes.axhline(0, color="0.6", linewidth=0.6)
    axes.margins(x=0)
    axes.set(title=title, xlabel="Time (ms)", ylabel=label)


def _methods(store: Store) -> str:
    settings, subjects = store.settings["fuse_modalities"], store.table("subjects")
    parts = " or ".join(f"{kind}s" for kind in subjects["cross_validation"].unique())
    drift = f"Up to {settings['drift_terms']} slow cosines over each run's trials were removed. "
    distances = {
        "cosine": "the cosine distances of their centred patterns",
        "crossnobis": "Mahalanobis distances",
    }
    latency = {
        "distinct": "the peak of a layer's weight in a generalised ridge regression on its model's layers, "
        "or of an ROI's among the ROIs, within the times when its whole match reached half its peak",
        "whole": "the peak of the match",
    }
    many = store.attrs["tests_subjects"]
    return (
        f"{drift if settings['drift_terms'] else ''}The sensors were whitened by their noise covariance, "
        f"shrunk by {settings['shrinkage']:g} towards its diagonal. At each time, the RDM of the "
        f"{store.attrs['n_objects']} objects held {distances[settings['distance']]}, cross-validated over "
        f"{parts}. Each subject's RDM was compared by Spearman's r with each layer's, and with each ROI's "
        "mean ranks over its own subjects (Cichy et al. 2014). The mean was tested by "
        f"{settings['permutations']:,} relabellings of the objects, corrected over times, ROIs and layers by "
        f"a step-down maximum statistic{', and also by a cluster test over subjects' if many else ''}. A "
        f"latency is {latency[settings['latency']]}. Its interval came from {settings['bootstraps']:,} "
        f"bootstrap samples of objects{' and subjects' if many else ''}. Shared variance is the commonality "
        "coefficient of a layer and an ROI in the regression of the group's RDM, on ranks (Hebart et al. "
        "2018). It counted as significant where all three RDMs matched each other."
    )
