"""Drawing decoding scores along time or along layers, and generalization matrices."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from brainlayers.core.arrays import Array
from brainlayers.report import style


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
