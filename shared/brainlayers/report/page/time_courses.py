"""Drawing scores along time or along layers, and generalization matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from brainlayers.core.arrays import Array
from brainlayers.report.page import style

# Up to this many times are drawn as points, since lines would suggest that the times between are known.
FEW_TIMES = 6


def draw_time_course(
    axes: Axes,
    steps: Array,
    scores: Array,
    chance: float,
    *,
    significant: Array | None = None,
    colour: str = style.COLOURS[0],
    label: str | None = None,
) -> None:
    """The mean of subjects × steps `scores` with its standard error, filled to chance where `significant`."""
    mean = scores.mean(axis=0)
    axes.axhline(chance, color="0.6", linewidth=0.6)
    if len(scores) > 1:
        error = scores.std(axis=0, ddof=1) / np.sqrt(len(scores))
        axes.fill_between(steps, mean - error, mean + error, color=colour, alpha=0.2, linewidth=0)
    if significant is not None:
        edges = np.interp(np.arange(2 * len(steps) - 1) / 2, np.arange(len(steps)), steps)
        # Each sample's fill reaches halfway to its neighbours, so that a lone one shows too.
        near = np.interp(edges, steps, significant) > 0
        axes.fill_between(
            edges,
            chance,
            np.interp(edges, steps, mean),
            where=near.tolist(),
            color=colour,
            alpha=0.45,
            linewidth=0,
        )
    axes.plot(steps, mean, color=colour, linewidth=1.2, label=label)
    axes.margins(x=0)


def draw_curves(
    axes: Axes,
    ms: Array,
    curves: Array,
    colours: Sequence[Any],
    *,
    bands: Array | None = None,
    significant: Array | None = None,
) -> list[Line2D]:
    """`curves`, curves × times, with their `bands`, curves × 2 × times. Returns the lines, for a legend.

    A bar underneath marks a curve's `significant` times. A few times are points, filled where significant.
    """
    lines = []
    for number, curve in enumerate(curves):
        colour = colours[number % len(colours)]
        if len(ms) <= FEW_TIMES:
            at = ms + np.diff(time_edges(ms)).min() * 0.6 * ((number + 0.5) / len(curves) - 0.5)
            if bands is not None:
                axes.vlines(at, *bands[number], color=colour, linewidth=1)
            lines += axes.plot(at, curve, "o", color=colour, markersize=4)
            if significant is not None:
                hollow = ~significant[number]
                axes.plot(at[hollow], curve[hollow], "o", color=colour, markerfacecolor="white", markersize=4)
            continue
        if bands is not None:
            axes.fill_between(
                ms, *bands[number], color=colour, alpha=min(0.2, 0.7 / len(curves)), linewidth=0
            )
        # A time whose neighbours are missing would not show in a line.
        known = np.pad(np.isfinite(curve), 1)
        lone = (~known[:-2] & ~known[2:]).tolist()
        lines += axes.plot(ms, curve, color=colour, linewidth=1.2, marker=".", markevery=lone)
    if len(ms) <= FEW_TIMES:
        axes.set_xticks(ms)
    elif significant is not None:
        _draw_bars(axes, ms, significant, [line.get_color() for line in lines])
    axes.set_xlim(*time_edges(ms)[[0, -1]])
    return lines


def time_edges(ms: Array) -> Array:
    """The times + 1 borders between the samples, each of which reaches halfway to its neighbours."""
    steps = np.diff(ms) if len(ms) > 1 else np.array([10.0])
    return np.concatenate([[ms[0] - steps[0] / 2], (ms[1:] + ms[:-1]) / 2, [ms[-1] + steps[-1] / 2]])


def _draw_bars(axes: Axes, ms: Array, significant: Array, colours: Sequence[Any]) -> None:
    low, high = axes.dataLim.intervaly
    pitch, edges = 0.25 * (high - low) / max(len(colours), 7), time_edges(ms)
    for number, (own, colour) in enumerate(zip(significant, colours, strict=True)):
        starts, stops = edges[np.flatnonzero(np.diff(own, prepend=False, append=False))].reshape(-1, 2).T
        spans = list(zip(starts, stops - starts, strict=True))
        axes.broken_barh(spans, (low - (number + 1.5) * pitch, 0.7 * pitch), color=colour, linewidth=0)


def draw_matrix(
    axes: Axes, steps: Array, scores: Array, chance: float, *, significant: Array | None = None
) -> AxesImage:
    """Train steps (up) × test steps (across), evenly spaced. Chance is white, and NaN is grey."""
    reach = max(np.nanmax(np.abs(scores - chance)), 0.01)
    half = (steps[1] - steps[0]) / 2 if len(steps) > 1 else 0.5
    low, high = steps[0] - half, steps[-1] + half
    axes.set_facecolor(style.CEILING)
    image = axes.imshow(
        scores,
        cmap=style.DIVERGING,
        vmin=chance - reach,
        vmax=chance + reach,
        origin="lower",
        extent=(low, high, low, high),
    )
    if significant is not None and len(steps) > 1 and significant.any() and not significant.all():
        axes.contour(steps, steps, significant, levels=[0.5], colors="black", linewidths=0.5)
    return image
