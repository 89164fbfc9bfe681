"""The look that all figures and sentences share."""

from collections.abc import Sequence
from math import ceil
from typing import Any

from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
CEILING = "#D9D9D9"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"

RC: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    # Left to find a title's height, matplotlib measures the whole panel several times over.
    "axes.titley": 1.0,
    "font.size": 9,
    "legend.frameon": False,
    "image.cmap": SEQUENTIAL,
    "image.interpolation": "nearest",
    "svg.fonttype": "none",
    "svg.hashsalt": "brainlayers",
    # A dollar sign in a user's label is a dollar sign.
    "text.parse_math": False,
}


def panels(
    count: int, columns: int = 4, size: tuple[float, float] = (2.5, 2.3), **sharing: Any
) -> tuple[Canvas, list[Axes]]:
    """A figure of `count` panels, each `size` inches, in rows of at most `columns`."""
    columns = min(count, columns)
    rows = ceil(count / columns)
    canvas = Canvas(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(canvas.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    return canvas, axes[:count]


def colour(number: int) -> str:
    """The palette's colours in turn."""
    return COLOURS[number % len(COLOURS)]


def p_text(p: float | None) -> str:
    """`p = 0.013` or `p < 0.001`, for sentences."""
    if p is None or p != p:
        return "no p-value"
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def in_words(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
