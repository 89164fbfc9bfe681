"""Decoding across a network's layers: the counterpart of Gwilliams and King's Figure 5."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps

from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table

_COLUMNS = ["score", "low", "high", "floor", "p", "p_above_floor"]
_MOST_PANELS = 12
_INCHES_PER_LAYER = 0.2
_TESTS = {
    "stimuli": "P-values come from {n_permutations} permutations of the labels among stimuli, and among "
    "objects for the floor, with a ridge decoder refitted each time, and are corrected over features and "
    "layers by the maximum statistic.",
    "projections": "P-values come from a cluster test that treats the projections as subjects. That is the "
    "paper's test, and it gives many false positives.",
}


def build(store: Store) -> Section:
    model, results = store.attrs["model"], store.read("layers")
    section = Section(f"{model} through virtual sensors", exclusions=store.attrs["notes"])
    section.methods = methods(store.settings["project_sensors"])
    section.findings = findings(store, model)
    by_module = np.argsort(pd.factorize(results["module"].values)[0], kind="stable")
    shown = results.isel(feature=slice(_MOST_PANELS), layer=by_module, test_layer=by_module)
    section.blocks = [f"{model}: {store.attrs['description']}", *explanations(store), _profiles(shown)]
    if np.isfinite(results["generalization"][0]).sum() > results.sizes["layer"]:
        section.blocks.append(_matrices(shown))
    else:
        section.blocks.append("No two layers are the same units, so generalization across them is undefined.")
    section.blocks += tables(store, results)
    return section


def findings(store: Store, subject: str) -> list[str]:
    p = store.read("layers")["p_above_floor"].dropna("feature", how="all")
    arrivals: dict[str | None, list[str]] = {layer: [] for layer in p["layer"].values}
    for feature, layer in store.attrs["first_layers"].items():
        if (
            feature in p["feature"].values
            and feature not in store.attrs["duplicates"]
            and (layer or feature != "random_label")
        ):
            arrivals.setdefault(layer, []).append(feature)
    never = arrivals.pop(None, [])
    found = "; ".join(f"{style.in_words(names)} from {layer}" for layer, names in arrivals.items() if names)
    sentence = f"In {subject}, decoding beats image identity alone for {found or 'no feature'}."
    if not found and not never:
        sentence = f"There are too few objects to test whether decoding in {subject} beats image identity."
    if found and never:
        sentence += f" No layer clearly beats it for {style.in_words(never)}."
    if not (readout := store.attrs["readout"]):
        return [sentence]
    return [
        sentence,
        f"A read-out of {readout['task']} fitted to {readout['layer']} in {subject} is right on "
        f"{readout['accuracy']:.0%} of held-out images (chance {readout['chance']:.0%}).",
    ]


def explanations(store: Store) -> list[str]:
    attrs = store.attrs
    texts = [
        f"The {attrs['n_stimuli']} stimuli show {attrs['n_objects']} objects. The floor is the score for "
        "labels shuffled among the objects, which a decoder reaches by recognising the object alone. "
        "random_label is drawn anew for each stimulus, and should be at chance."
    ]
    for copy, original in attrs["duplicates"].items():
        reason = (
            " No image shows the response mapping, so networks get a fixed one." if copy == "button" else ""
        )
        texts.append(f"{copy} equals {original} here, and the order score counts the two once.{reason}")
    return texts


def tables(store: Store, results: xr.Dataset) -> list[Table]:
    scores = results[["measure", *_COLUMNS]].to_dataframe(["feature", "layer"]).reset_index()
    correlations = store.table("correlations")
    named = pd.concat([pd.Series(correlations.columns, name="feature"), correlations], axis="columns")
    return [
        Table(
            "scores", scores, "Scores with 95% intervals over stimuli, their floors, and corrected p-values."
        ),
        Table("correlations", named, "Pearson's r between the features."),
    ]


def methods(settings: dict[str, Any]) -> str:
    return (
        "Each layer was projected {n_projections} times onto {n_sensors} Gaussian sensors (Gwilliams and "
        "King 2017), with noise added at a signal-to-noise variance ratio of {snr:g}. Features were "
        "decoded in {n_folds} folds of stimuli by logistic regression (C = {c:g}; AUC) or ridge regression "
        "(α = {alpha:g}; Spearman's r). Intervals come from the spread over folds, corrected for their "
        "overlap (Nadeau and Bengio 2003). " + _TESTS[settings["test"]]
    ).format(**settings)


def _profiles(results: xr.Dataset) -> Figure:
    depth = np.arange(results.sizes["layer"])
    width = max(2.4, _INCHES_PER_LAYER * len(depth))
    canvas, axes = style.panels(results.sizes["feature"], None, (width, 2.2))
    for number, ax in enumerate(axes):
        feature = results.isel(feature=number)
        score, chance = feature["score"].values, feature["chance"].item()
        above = feature["p_above_floor"].values <= ALPHA
        ax.axhline(chance, color=style.CEILING)
        ax.plot(depth, feature["floor"], "--_", color=style.COLOURS[1])
        ax.errorbar(
            depth, score, np.abs([feature["low"] - score, feature["high"] - score]), color=style.COLOURS[0]
        )
        ax.scatter(
            depth, score, c=np.where(above, style.COLOURS[0], "white"), edgecolors=style.COLOURS[0], zorder=3
        )
        ax.set(title=feature["feature"].item(), ylabel=feature["measure"].item())
        ax.set_ylim(chance - 0.3 * (1 - chance), 1 + 0.05 * (1 - chance))
        ax.set_xticks(depth, results["layer"].values, rotation=45, ha="right")
    caption = (
        "Decoding in each layer, with 95% intervals over stimuli. Dashed: the floor from image identity. "
        "Grey: chance. Filled points are above the floor (corrected p ≤ 0.05)."
    )
    return Figure("profiles", canvas, caption)


def _matrices(results: xr.Dataset) -> Figure:
    side = max(2.2, _INCHES_PER_LAYER * results.sizes["layer"])
    canvas, axes = style.panels(results.sizes["feature"], None, (side, side), sharex=True, sharey=True)
    shares = ((results["generalization"] - results["chance"]) / (1 - results["chance"])).values
    colours = colormaps[style.DIVERGING].with_extremes(bad=style.COLOURS[-1])
    layers = results["layer"].values
    for ax, name, share in zip(axes, results["feature"].values, shares, strict=True):
        image = ax.imshow(share, cmap=colours, vmin=-1, vmax=1, origin="lower")
        ax.set_title(name)
        ax.set_xticks(range(len(layers)), layers, rotation=90)
        ax.set_yticks(range(len(layers)), layers)
    canvas.colorbar(image, ax=axes, shrink=0.6, label="Score (0: chance, 1: perfect)")
    caption = (
        "A decoder trained on one layer (rows) and tested on another (columns). Grey cells are undefined: "
        "layers that are different units share no projection."
    )
    return Figure("generalization", canvas, caption)
