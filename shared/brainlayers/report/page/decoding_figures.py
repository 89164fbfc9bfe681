"""The figures of the report's decoding section, from the arrays and tables of its store."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure
from brainlayers.report.page.time_courses import draw_matrix, draw_time_course

_FILL = "Any band is the standard error over subjects, and the area is filled where the test is significant."


def time_courses(curves: xr.Dataset, features: pd.DataFrame) -> Figure:
    canvas, panels = style.panels(len(features), size=(2.6, 1.9))
    for axes, (number, row) in zip(panels, enumerate(features.to_dict("records")), strict=True):
        _draw_curve(axes, curves.sel(feature=row["feature"]), style.colour(number), "stimulus")
        if row["p"] <= ALPHA:
            axes.axvline(row["peak_ms"], color=style.colour(number), linewidth=0.8, linestyle="--")
    return Figure("time_courses", canvas, f"Decoding at each time. The dashed line marks the peak. {_FILL}")


def response_locked(curves: xr.Dataset) -> Figure:
    canvas, panels = style.panels(curves.sizes["feature"], size=(2.6, 1.9))
    for number, axes in enumerate(panels):
        _draw_curve(axes, curves.isel(feature=number), style.colour(number), "response")
    return Figure("response_locked", canvas, f"Decoding around the response. {_FILL}")


def eye_control(store: Store) -> Figure:
    names = {
        "stimulus": "Sensors",
        "eyes": "Eye channels alone",
        "without_eyes": "Sensors, eyes regressed out",
    }
    curves = {label: store.read(group) for group, label in names.items()}
    features = curves[names["eyes"]]["feature"].values
    canvas, panels = style.panels(len(features), size=(2.6, 1.9))
    for axes, feature in zip(panels, features, strict=True):
        lines = []
        for number, each in enumerate(one.sel(feature=feature) for one in curves.values()):
            lines += axes.plot(
                1000 * each["time"], each["scores"].mean("subject"), color=style.colour(number)
            )
        axes.axhline(float(each["chance"]), color="grey", linewidth=0.8)
        axes.set(title=feature, xlabel="Time from stimulus (ms)", ylabel=each["measure"].item())
    canvas.legend(lines, list(curves), loc="outside lower center")
    return Figure("eye_courses", canvas, "What the eye channels explain of the decoding at each time.")


def matrices(generalization: xr.Dataset, features: pd.DataFrame) -> Figure:
    canvas, panels = style.panels(len(features), size=(2.8, 2.3))
    ms = 1000 * generalization["time"].values
    for axes, row in zip(panels, features.to_dict("records"), strict=True):
        one = generalization.sel(feature=row["feature"])
        image = draw_matrix(
            axes, ms, one["scores"].values, row["chance"], significant=one["p"].values <= ALPHA
        )
        canvas.colorbar(image, ax=axes, label=row["measure"], shrink=0.8)
        axes.set(title=row["feature"], xlabel="Test time (ms)", ylabel="Training time (ms)")
    caption = (
        "Temporal generalization: a diagonal means that the code keeps changing, and a square that it lasts."
    )
    outlines = " Significant clusters are outlined." if generalization["p"].notnull().any() else ""
    return Figure("generalization", canvas, caption + outlines)


def sequence(curves: xr.Dataset, features: pd.DataFrame, subjects: pd.DataFrame) -> Figure:
    canvas, (points, lines) = style.panels(2, size=(4.8, 3.2))
    for number, row in enumerate(features.to_dict("records")):
        if row["p"] <= ALPHA:
            colour, own = style.colour(number), subjects[subjects["feature"] == row["feature"]]
            points.scatter(own["peak_ms"], own["onset_ms"], s=12, color=colour, alpha=0.6, linewidths=0)
            points.plot([row["peak_ms_low"], row["peak_ms_high"]], [row["onset_ms"]] * 2, color=colour)
            points.plot([row["peak_ms"]] * 2, [row["onset_ms_low"], row["onset_ms_high"]], color=colour)
            effect = curves["scores"].sel(feature=row["feature"]).mean("subject") - row["chance"]
            lines.plot(1000 * curves["time"], effect / (row["peak_score"] - row["chance"]), color=colour)
    points.set(xlabel="Peak (ms)", ylabel="Onset (ms)")
    lines.set(xlabel="Time from stimulus (ms)", ylabel="Share of the peak")
    # Labels are given here because matplotlib would hide one that begins with an underscore.
    canvas.legend(lines.lines, list(features["feature"][features["p"] <= ALPHA]), loc="outside right upper")
    caption = (
        "The sequence of the decodable features. Left: each subject's onset and peak (dots), and the group's "
        "95% intervals (crosses). Right: the group's scores, from chance (0) to their peak (1)."
    )
    return Figure("sequence", canvas, caption)


def regression(fits: xr.Dataset) -> Figure:
    canvas, (levels, terms) = style.panels(2, size=(4.8, 2.8))
    ms, evidence = 1000 * fits["time"].values, fits.attrs["evidence"]
    shades = ScalarMappable(
        Normalize(fits["level"].values.min(), fits["level"].values.max()), style.SEQUENTIAL
    )
    for level in fits["level"].values:
        levels.plot(ms, fits["probability"].sel(level=level).mean("subject"), color=shades.to_rgba(level))
    canvas.colorbar(shades, ax=levels, label=f"{evidence} (eighths)" if fits.attrs["binned"] else evidence)
    levels.set(xlabel="Time from stimulus (ms)", ylabel=f"Predicted probability of {fits.attrs['class']}")
    for number, term in enumerate(fits["term"].values):
        one = fits.sel(term=term)
        significant = one["p"].values <= ALPHA
        draw_time_course(
            terms,
            ms,
            one["coefficients"].values,
            0,
            significant=significant,
            colour=style.colour(number),
            label=term,
        )
    terms.set(xlabel="Time from stimulus (ms)", ylabel="Standardised coefficient")
    terms.legend()
    caption = (
        f"Graded or categorical? Left: what the decoder of {fits.attrs['category']} predicts at each level "
        f"of {evidence}. Right: its predictions regressed on both together. {_FILL}"
    )
    return Figure("linear_and_categorical", canvas, caption)


def correlations(r2: xr.DataArray) -> Figure:
    names = r2["feature"].values
    canvas, (axes,) = style.panels(1, size=(2.8 + 0.25 * len(names), 1.7 + 0.25 * len(names)))
    axes.set_facecolor(style.CEILING)
    canvas.colorbar(axes.imshow(r2.values, vmin=0, vmax=1), ax=axes, label="R²")
    axes.set_xticks(np.arange(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(np.arange(len(names)), names)
    caption = (
        "How the features covary over trials. A decoder cannot tell correlated features apart. Grey cells "
        "have three or more classes, or no trials on which both vary."
    )
    return Figure("feature_correlations", canvas, caption)


def _draw_curve(axes: Axes, curve: xr.Dataset, colour: str, event: str) -> None:
    scores, chance = curve["scores"].dropna("subject").values, float(curve["chance"])
    significant = curve["p"].values <= ALPHA
    draw_time_course(
        axes, 1000 * curve["time"].values, scores, chance, significant=significant, colour=colour
    )
    axes.set(title=curve["feature"].item(), xlabel=f"Time from {event} (ms)", ylabel=curve["measure"].item())
