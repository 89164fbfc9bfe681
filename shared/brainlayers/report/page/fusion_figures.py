"""The figures of the section on layers and ROIs over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.latency import after_event
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure
from brainlayers.report.page.time_courses import FEW_TIMES, draw_curves, time_edges

_MOST_LAYERS_DRAWN = 8


def best_layers(measures: dict[str, xr.Dataset]) -> Figure:
    """`measures` holds the layers' curves, `unweighted` and perhaps `weighted`."""
    canvas, axes = style.panels(len(measures), size=(5, 3.8), sharey=True)
    models = list(dict.fromkeys(measures["unweighted"]["model"].values))
    for panel, (measure, curves) in zip(axes, measures.items(), strict=True):
        ms, (lower, upper) = _ms(curves), curves["ceiling"].values
        if len(ms) <= FEW_TIMES:
            width = 0.8 * np.diff(time_edges(ms)).min()
            panel.bar(ms, upper - lower, width, lower, color=style.CEILING)
        else:
            panel.fill_between(ms, lower, upper, color=style.CEILING, linewidth=0)
            panel.plot(ms, lower, color="0.5", linewidth=0.8)
        peaks = pd.Series(curves["scores"].mean("subject").values[:, after_event(ms)].max(axis=1))
        best = peaks.groupby(curves["model"].values).idxmax()[models[: len(style.COLOURS)]]
        own = curves.isel(target=best.to_numpy())
        lines = _draw_matches(panel, own, style.COLOURS, measure.capitalize())
        names = zip(own["model"].values, own["layer"].values, strict=True)
        alone = pd.Series(curves["model"].values).value_counts() == 1
        labels = [model if alone[model] else f"{model}: {layer}" for model, layer in names]
        panel.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    ceiling = "The noise ceiling is grey. With few subjects, even noise has a high upper bound."
    caption = [
        "The match of the MEG or EEG's RDM with each model's best layer, averaged over subjects.",
        _errors(ms),
        ceiling if np.isfinite(lower).any() else "There is no noise ceiling.",
        *[f"The first {len(style.COLOURS)} models are drawn."] * (len(models) > len(style.COLOURS)),
    ]
    return Figure("best", canvas, " ".join(caption))


def all_layers(measures: dict[str, xr.Dataset], models: Sequence[str]) -> Figure:
    canvas, axes = style.panels(len(measures) * len(models), len(measures), size=(5, 2.7), sharey="row")
    for row, model in zip(np.reshape(np.array(axes), (len(models), -1)), models, strict=True):
        for panel, (measure, curves) in zip(row, measures.items(), strict=True):
            own = _of_model(curves, model)
            lines = _draw_matches(panel, own, _shades(own), f"{model}, {measure}")
        _legend(row[-1], lines, own["layer"].values)
    return Figure("layers", canvas, f"The match with each layer. {_errors(_ms(own))}")


def depths(depth: xr.Dataset, curves: xr.Dataset, models: Sequence[str]) -> Figure:
    canvas, axes = style.panels(2 * len(models), 2, size=(5, 2.7))
    for left, right, model in zip(axes[::2], axes[1::2], models, strict=True):
        own, layers = depth.sel(model=[model]), _of_model(curves, model)
        bands = np.stack([own["low"], own["high"]], axis=1)
        draw_curves(left, _ms(own), own["depth"].values, style.COLOURS, bands=bands)
        left.set(title=f"{model}, preferred depth", xlabel="Time (ms)", ylabel="Depth", ylim=(0, 1))
        lines = _draw_distinct(right, layers, _shades(layers), model)
        _legend(right, lines, layers["layer"].values)
    caption = (
        "Left, the mean depth of a model's layers, from 0 (first) to 1 (last), weighted by their unweighted "
        "matches, with its 95% interval. It is given while some layer matches. Right, the match with what "
        "sets each layer apart from the model's others."
    )
    return Figure("depth", canvas, caption)


def rois(curves: xr.Dataset) -> Figure:
    starts = range(0, curves.sizes["target"], len(style.COLOURS))
    canvas, axes = style.panels(2 * len(starts), 2, size=(5, 2.9))
    for left, right, start in zip(axes[::2], axes[1::2], starts, strict=True):
        own = curves.isel(target=slice(start, start + len(style.COLOURS)))
        _draw_matches(left, own, style.COLOURS, "ROIs")
        _legend(right, _draw_distinct(right, own, style.COLOURS, "ROIs"), own["roi"].values)
    caption = (
        "The match of the MEG or EEG's RDM with each ROI's, and with what sets that ROI apart from the "
        f"others. {_errors(_ms(curves))}"
    )
    return Figure("rois", canvas, caption)


def shared(variance: xr.Dataset, model: str) -> Figure:
    entries = np.flatnonzero(variance["model"].values == model)
    entries = entries[np.unique(np.linspace(0, len(entries) - 1, _MOST_LAYERS_DRAWN).round().astype(int))]
    strongest = np.argsort(-variance["shared"][entries].max(["entry", "time"]).values)
    variance, ms = variance.isel(entry=entries, roi=np.sort(strongest[: len(style.COLOURS)])), _ms(variance)
    size = (min(4.5, max(2, 10 / len(entries))), 2.6)
    canvas, axes = style.panels(2 * len(entries), columns=len(entries), size=size, sharey="row")
    for number, layer in enumerate(variance["layer"].values):
        own, above, below = variance.isel(entry=number), axes[number], axes[len(entries) + number]
        significant = own["p"].values <= ALPHA
        lines = draw_curves(above, ms, 100 * own["shared"].values, style.COLOURS, significant=significant)
        draw_curves(below, ms, 100 * own["distinct"].values, style.COLOURS)
        _dress(above, layer, "" if number else "Shared variance (%)")
        _dress(below, "", "" if number else "By its distinct part (%)")
    canvas.legend(lines, variance["roi"].values, loc="outside right upper")
    caption = (
        f"Above, the variance of the MEG or EEG's RDM that a layer of {model} and an ROI both explain. "
        f"{_significance(ms)} Below, the same for what sets the layer apart from the others. It is negative "
        "where the two explain more together than apart."
    )
    return Figure("shared", canvas, caption)


def _draw_matches(axes: Axes, curves: xr.Dataset, colours: Any, title: str) -> list[Line2D]:
    means, significant = curves["scores"].mean("subject").values, curves["p"].values <= ALPHA
    lines = draw_curves(
        axes, _ms(curves), means, colours, bands=curves["band"].values, significant=significant
    )
    _dress(axes, title, "Spearman's r")
    return lines


def _draw_distinct(axes: Axes, curves: xr.Dataset, colours: Any, family: str) -> list[Line2D]:
    lines = draw_curves(axes, _ms(curves), curves["distinct"].mean("subject").values, colours)
    _dress(axes, f"{family}, distinct parts", "r")
    return lines


def _dress(axes: Axes, title: str, label: str) -> None:
    axes.axhline(0, color="0.6", linewidth=0.6)
    axes.set(title=title, xlabel="Time (ms)", ylabel=label)


def _legend(axes: Axes, lines: list[Line2D], names: Array) -> None:
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(names) // 12)


def _errors(ms: Array) -> str:
    return f"{'Lines' if len(ms) <= FEW_TIMES else 'Bands'} are 95% intervals. {_significance(ms)}"


def _significance(ms: Array) -> str:
    if len(ms) <= FEW_TIMES:
        return "Filled points are significant."
    return "Bars underneath mark the significant clusters."


def _of_model(curves: xr.Dataset, model: str) -> xr.Dataset:
    return curves.isel(target=curves["model"].values == model)


def _shades(layers: xr.Dataset) -> Any:
    return style.shades(layers.sizes["target"], 0, 0.9)


def _ms(data: xr.Dataset) -> Array:
    return 1000 * data["time"].values
