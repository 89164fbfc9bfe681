"""Fit to the brain against accuracy over training: the counterpart of the fMRI paper's Figure 4."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page.parts import Figure, Section, stored_tables
from brainlayers.report.page.rsa_figures import roi_titles
from brainlayers.report.page.rsa_methods import centring, distances
from brainlayers.report.page.style import colour, p_text, panels

_TABLES = {
    "gains": "The trained network's fit less the untrained one's, with its 95% interval. The values under p "
    "are corrected for the number of layers and ROIs.",
    "scores": "Each checkpoint's fit, with its 95% interval.",
}


def build(store: Store) -> Section:
    attrs, settings = store.attrs, store.settings["track_checkpoints"]
    scores, gains, curves = (store.table(name) for name in ("scores", "gains", "curves"))
    rois = store.table("rois")
    titles = dict(zip(rois["roi"], roi_titles(rois), strict=True))
    section = Section(f"Fit over the training of {attrs['model']}", exclusions=attrs["notes"])
    section.findings = [_finding(gains[gains["measure"] == attrs["measure"]], scores, attrs)]
    section.blocks.append(f"{attrs['model']} is {attrs['description']}.")
    for measure, own in scores.groupby("measure", sort=False):
        caption = (
            f"Each layer's {measure} fit against the network's held-out accuracy. Dots are checkpoints, "
            "with 95% intervals. Thick lines are the mean of the checkpoints within "
            f"{settings['smoothing']:g} of each accuracy, and bands its standard error over checkpoints."
        )
        section.blocks.append(
            Figure(measure, _profiles(own, curves[curves["measure"] == measure], titles), caption)
        )
    section.blocks += stored_tables(store, _TABLES)
    brain = [*distances(rois, settings["pool_subjects"]), *centring(attrs.get("centre", False), rois, True)]
    section.methods = " ".join([*brain, _methods(scores["step"].nunique(), attrs, settings)])
    return section


def _finding(gains: pd.DataFrame, scores: pd.DataFrame, attrs: dict[str, Any]) -> str:
    before, after = scores["accuracy"].iloc[[0, -1]]
    training = f"Training {attrs['model']} from {before:.0%} to {after:.0%} accuracy"
    fit = f"{attrs['measure']} fit"
    changed = gains[gains["p"] <= ALPHA]
    candidates = changed if len(changed) else gains
    top = candidates.loc[candidates["gain"].abs().idxmax()]
    largest = (
        f"The largest change is {top['gain']:+.2f}, for {top['layer']} in {top['roi']} ({p_text(top['p'])})."
    )
    if gains["p"].isna().all():
        return f"{training} was followed on too few objects to test its effect on the {fit}. {largest}"
    if changed.empty:
        return f"{training} made no detectable change to any layer's {fit}. {largest}"
    n_raised, n_lowered = (changed["gain"] > 0).sum(), (changed["gain"] < 0).sum()
    return (
        f"{training} raised the {fit} in {n_raised} of {len(gains)} pairs of layer and ROI, and lowered "
        f"it in {n_lowered or 'none'}. {largest}"
    )


def _profiles(scores: pd.DataFrame, curves: pd.DataFrame, titles: dict[str, str]) -> Canvas:
    rois, layers = scores["roi"].unique(), scores["layer"].unique()
    size = (4.4, 3) if len(rois) < 3 else (2.5, 2.2)
    canvas, axes = panels(len(rois), size=size, ylabel="Spearman's r", sharey=True)
    for panel, roi in zip(axes, rois, strict=True):
        for number, layer in enumerate(layers):
            own = [table[(table["roi"] == roi) & (table["layer"] == layer)] for table in (scores, curves)]
            _draw_layer(panel, own[0], own[1], colour(number))
        panel.set(title=titles[roi], xlabel="Accuracy")
    canvas.legend(axes[0].lines[::2], layers, loc="outside right upper")
    return canvas


def _draw_layer(axes: Axes, scores: pd.DataFrame, curve: pd.DataFrame, colour: str) -> None:
    axes.plot(curve["accuracy"], curve["score"], color=colour, linewidth=2)
    axes.plot(scores["accuracy"], scores["score"], "o-", color=colour, linewidth=0.5, markersize=3, alpha=0.6)
    axes.vlines(scores["accuracy"], scores["low"], scores["high"], color=colour, linewidth=0.5, alpha=0.4)
    low, high = curve["score"] - curve["sem"], curve["score"] + curve["sem"]
    axes.fill_between(curve["accuracy"], low, high, color=colour, alpha=0.25, linewidth=0)


def _methods(n_checkpoints: int, attrs: dict[str, Any], settings: dict[str, Any]) -> str:
    fit = {
        "ridge": "ridge regression over its RDMs",
        "lbfgs": f"L-BFGS-B over random units, in {settings['lbfgs']['draws']} draws",
    }[settings["fit"]]
    weighted = f", and after reweighting by {fit}, on held-out {attrs['held_out']}"
    return (
        f"At {n_checkpoints} checkpoints of {attrs['model']}, each layer's RDM was compared with each ROI's "
        f"by Spearman's r, unweighted{weighted if attrs['measure'] == 'weighted' else ''}. The last "
        f"checkpoint was compared with the untrained network in {settings['bootstraps']:,} paired bootstrap "
        "samples of objects and, where there are several, subjects (Schütt et al. 2023), with Holm's "
        "correction."
    )
