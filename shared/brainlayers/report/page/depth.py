"""The RSA section's account of the depth that each ROI prefers."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from brainlayers.core.store import Store
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table

_METHODS = (
    " A model's preferred depth in an ROI is the mean depth of its layers, from 0 for the first to 1 for the "
    "last, weighted by their unweighted scores; a negative score weighs nothing. Its interval comes from the "
    "same bootstrap, and a model has none where no layer's score is above chance."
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
        Figure("depth", _draw(depths), caption),
        Table("depth", depths, "Preferred depth, from 0 (first layer) to 1 (last)."),
    ]
    section.methods += _METHODS


def _draw(depths: pd.DataFrame) -> Canvas:
    rois, models = list(dict.fromkeys(depths["roi"])), depths.groupby("model", sort=False)
    canvas, panels = style.panels(len(models), size=(2.6, 1.0 + 0.25 * len(rois)), sharex=True, sharey=True)
    for axes, (model, own) in zip(panels, models, strict=True):
        errors = np.abs(own[["low", "high"]].to_numpy().T - own["depth"].to_numpy())
        axes.errorbar(own["depth"], [rois.index(roi) for roi in own["roi"]], xerr=errors, fmt="o")
        axes.set(title=model, xlabel="Preferred depth", ylim=(len(rois) - 0.5, -0.5))
        axes.set_yticks(range(len(rois)), rois)
    return canvas
