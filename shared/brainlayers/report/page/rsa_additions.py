"""The RSA section's account of preferred depth, and of the variance that models explain alone or share."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table

_DEPTH_METHODS = (
    " A model's preferred depth in an ROI is the mean depth of its layers, from 0 for the first to 1 for the "
    "last, weighted by their unweighted scores; a negative score weighs nothing. Its interval comes from the "
    "same bootstrap, and a model has none where no layer's score is above chance."
)
_UNIQUE_METHODS = (
    " A layer's unique variance is the signed square of its mean semipartial correlation with the subjects' "
    "ranked RDMs, after the RDMs of {}, their ranks to the third power and the ranks' products were "
    "regressed out of its ranks. It was tested one-sided by the bootstrap, with Holm's correction for all "
    "layers and ROIs."
)
_SHARED_METHODS = (
    " The variance that two models share is R² of the one plus R² of the other less R² of both, at their "
    "best unweighted layers. Its one-sided test was corrected for the choice of layers, and for all pairs "
    "of models and ROIs."
)


def add_depth(section: Section, store: Store, model: str) -> None:
    """Extend the RSA section, with a finding about `model`."""
    if "depth" not in store or (depths := store.table("depth")).empty:
        return
    own = depths[depths["model"] == model].to_dict("records")
    places = [f"{row['depth']:.2f} ({row['low']:.2f} to {row['high']:.2f}) in {row['roi']}" for row in own]
    if places:
        section.findings.append(
            f"From 0 for its first layer to 1 for its last, the preferred depth of {model} is "
            f"{style.in_words(places)}."
        )
    caption = (
        "Each ROI's preferred depth, with its 95% interval. All layers share some of the fit, so depths lie "
        "nearer the middle than the best layers do. Compare them between ROIs, within one model."
    )
    section.blocks += [
        Figure("depth", _draw_depths(depths), caption),
        Table("depth", depths, "Preferred depth, from 0 (first layer) to 1 (last)."),
    ]
    section.methods += _DEPTH_METHODS


def _draw_depths(depths: pd.DataFrame) -> Canvas:
    rois, models = list(dict.fromkeys(depths["roi"])), depths.groupby("model", sort=False)
    canvas, panels = style.panels(len(models), size=(2.6, 1.0 + 0.25 * len(rois)), sharex=True, sharey=True)
    for axes, (model, own) in zip(panels, models, strict=True):
        errors = np.abs(own[["low", "high"]].to_numpy().T - own["depth"].to_numpy())
        axes.errorbar(own["depth"], [rois.index(roi) for roi in own["roi"]], xerr=errors, fmt="o")
        axes.set(title=model, xlabel="Preferred depth", ylim=(len(rois) - 0.5, -0.5))
        axes.set_yticks(range(len(rois)), rois)
    return canvas


def add_unique_variance(section: Section, store: Store, model: str) -> None:
    """Extend the RSA section, with a finding about `model`."""
    if "unique" not in store:
        return
    unique, shared = store.table("unique"), store.table("shared")
    if len(unique):
        beyond = style.in_words(unique["beyond"].iloc[0].split(", "))
        if len(own := unique[unique["model"] == model]):
            section.findings += _unique_finding(own, model, beyond)
            caption = (
                f"The variance that each layer of {model} explains beyond {beyond}, with 95% intervals. "
                "Filled points are significant."
            )
            section.blocks.append(Figure("unique", _draw_unique(own), caption))
        caption = (
            f"The share of the variance of a subject's RDM that each layer explains beyond {beyond}. It is "
            "negative where what is left of the layer predicts the reverse of the brain."
        )
        section.blocks.append(Table("unique", unique.drop(columns="beyond"), caption))
        section.methods += _UNIQUE_METHODS.format(beyond)
    if len(shared):
        caption = "The share of the variance that two models both explain, and that only one of the two does."
        section.blocks.append(Table("shared", shared, caption))
        section.methods += _SHARED_METHODS


def _unique_finding(rows: pd.DataFrame, model: str, beyond: str) -> list[str]:
    if rows["p"].isna().all():
        return []
    significant = rows[rows["p"] <= ALPHA]
    if significant.empty:
        return [f"No layer of {model} is shown to explain variance beyond {beyond}."]
    best = significant.loc[significant.groupby("roi", sort=False)["unique"].idxmax()].to_dict("records")
    places = [f"{r['unique']:.1%} in {r['roi']} ({r['layer']}, {style.p_text(r['p'])})" for r in best]
    return [f"Beyond {beyond}, a layer of {model} explains up to {style.in_words(places)}."]


def _draw_unique(rows: pd.DataFrame) -> Canvas:
    rois = rows.groupby("roi", sort=False)
    width = max(2.5, 0.2 * rows["layer"].nunique())
    canvas, panels = style.panels(len(rois), None, (width, 2.6), sharey=True)
    for axes, (roi, own) in zip(panels, rois, strict=True):
        places, colour = np.arange(len(own)), style.colour(0)
        axes.axhline(0, color=style.CEILING, zorder=0)
        axes.vlines(places, 100 * own["low"], 100 * own["high"], colour)
        fills = [colour if p <= ALPHA else "white" for p in own["p"]]
        axes.scatter(places, 100 * own["unique"], c=fills, edgecolors=colour, zorder=3)
        axes.set_xticks(places, own["layer"], rotation=90)
        axes.set_title(str(roi))
    panels[0].set_ylabel("Unique variance (%)")
    return canvas
