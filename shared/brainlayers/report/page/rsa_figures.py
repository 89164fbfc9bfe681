"""The figures of the RSA section: the counterparts of Figures 2 and 6 of Seibert et al."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle

from brainlayers.core.arrays import Array
from brainlayers.report.page import style


def layer_profiles(scores: pd.DataFrame, ceilings: pd.DataFrame, rois: pd.DataFrame) -> Canvas:
    """One panel an ROI, from the rows of one measure."""
    canvas, axes = _roi_panels(scores, rois, "Spearman's r")
    for axis, roi in zip(axes, rois["roi"], strict=True):
        ceiling = ceilings.set_index("roi").loc[roi]
        if np.isfinite(ceiling["lower"]):
            axis.axhspan(ceiling["lower"], ceiling["upper"], color=style.CEILING, linewidth=0)
        draw_scores(axis, scores, roi)
    # Limits follow the scores, or the wide intervals of very few subjects would flatten them.
    highest = pd.concat([scores["score"] + 0.1, ceilings["upper"]]).max()
    axes[0].set_ylim(min(scores["score"].min(), 0) - 0.2, min(1, highest + 0.1))
    return canvas


def cka_profiles(scores: pd.DataFrame, by_subject: pd.DataFrame, rois: pd.DataFrame) -> Canvas:
    """One panel for each of `rois`, from unweighted rows."""
    canvas, axes = _roi_panels(scores, rois, "Debiased CKA")
    for axis, roi in zip(axes, rois["roi"], strict=True):
        for rows, colour in _by_model(scores, roi):
            subjects = rows[["roi", "model", "layer"]].reset_index().merge(by_subject)
            axis.plot(subjects["index"], subjects["cka"], ".", color=colour, markersize=3, alpha=0.4)
            axis.plot(rows.index, rows["cka"], "o-", color=colour, markersize=3.5)
    return canvas


def rdm_grid(rdms: Mapping[str, Array], labels: xr.Dataset) -> Canvas:
    """Each n × n RDM as percentiles, with its objects sorted by category."""
    categories = labels["category"].values if "category" in labels else np.zeros(labels.sizes["object"])
    # Categories keep the order in which they first appear.
    order = np.argsort(pd.factorize(categories)[0], kind="stable")
    canvas, axes = style.panels(len(rdms), 6, (1.5, 1.65) if len(rdms) > 2 else (3, 2.6))
    for axis, (title, rdm) in zip(axes, rdms.items(), strict=True):
        cells = np.where(np.eye(len(rdm)), np.nan, rdm[np.ix_(order, order)])
        percentiles = 100 * pd.Series(cells.ravel()).rank(pct=True).to_numpy().reshape(cells.shape)
        image = axis.imshow(percentiles, vmin=0, vmax=100)
        axis.set_title(title, fontsize=8)
        axis.set_axis_off()
    canvas.colorbar(image, ax=axes, label="Dissimilarity (percentile)", shrink=0.8, fraction=0.04)
    return canvas


def percent_explained(scores: pd.DataFrame, best: pd.DataFrame) -> Canvas:
    """ROIs × layers, from unweighted rows. A box marks each layer in `best`."""
    rois = list(scores["roi"].unique())
    layers = scores[scores["roi"] == rois[0]].reset_index()
    percent = scores["percent_explained"].to_numpy().reshape(len(rois), -1)
    canvas, (axis,) = style.panels(1, size=(0.38 * len(layers) + 2.2, 0.33 * len(rois) + 1.8))
    top = max(percent.max(), 1)
    axis.imshow(percent, vmin=0, vmax=top, aspect="auto")
    for (row, column), value in np.ndenumerate(percent):
        colour = "black" if value > 0.6 * top else "white"
        axis.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour, fontsize=8)
    columns = list(zip(layers["model"], layers["layer"], strict=True))
    for roi, model, layer in zip(best["roi"], best["model"], best["best_layer"], strict=True):
        if roi in rois:
            corner = (columns.index((model, layer)) - 0.45, rois.index(roi) - 0.45)
            axis.add_patch(Rectangle(corner, 0.9, 0.9, fill=False, color=style.COLOURS[4], linewidth=1.5))
    axis.set_yticks(range(len(rois)), rois)
    axis.set_title("Explainable variance explained (%)")
    name_layers(axis, layers)
    return canvas


def roi_titles(rois: pd.DataFrame) -> list[str]:
    """Each ROI's name, with its kind unless it is a human brain area."""
    kinds = rois.get("kind", ["human"] * len(rois))
    return [
        roi if kind == "human" else f"{roi} ({kind})" for roi, kind in zip(rois["roi"], kinds, strict=True)
    ]


def layer_names(rows: pd.DataFrame) -> list[str]:
    """`resnet18 layer3`, or only `hmax` for a model of one layer."""
    several = rows["model"].duplicated(keep=False)
    return list(rows["model"].where(~several, rows["model"] + " " + rows["layer"]))


def name_layers(axis: Axes, rows: pd.DataFrame) -> None:
    axis.set_xticks(range(len(rows)), layer_names(rows), rotation=90, fontsize=7)


def draw_scores(axis: Axes, scores: pd.DataFrame, roi: str) -> None:
    """Each model's scores in `roi`, with their intervals."""
    for rows, colour in _by_model(scores, roi):
        axis.vlines(rows.index, rows["low"], rows["high"], colour, linewidth=1, alpha=0.5)
        axis.plot(rows.index, rows["score"], "o-", color=colour, markersize=3.5)


def _roi_panels(scores: pd.DataFrame, rois: pd.DataFrame, label: str) -> tuple[Canvas, list[Axes]]:
    """Empty panels with the layers along their x axes."""
    layers = scores[scores["roi"] == rois["roi"].iloc[0]]
    width = float(np.clip(0.19 * len(layers) + 0.5, 4.5, 12))
    columns = 2 if width < 6 else 1
    size = (width, 3.3 if len(rois) <= columns else 2.2)
    canvas, axes = style.panels(len(rois), columns, size, sharey=True)
    for axis, roi, ranked in zip(axes, roi_titles(rois), rois["ranked"], strict=True):
        axis.axhline(0, color="black", linewidth=0.5)
        axis.set(title=roi if ranked else f"{roi} (no reliable structure)", ylabel=label, xticks=[])
    for axis in axes[-columns:]:
        name_layers(axis, layers)
    return canvas, axes


def _by_model(scores: pd.DataFrame, roi: str) -> Iterator[tuple[pd.DataFrame, str]]:
    """Each model's rows, indexed by their place on the x axis, and its colour."""
    own = scores[scores["roi"] == roi].reset_index(drop=True)
    for number, (_, rows) in enumerate(own.groupby("model", sort=False)):
        yield rows, style.colour(number)
