"""How well each ROI or layer tells the categories apart: the counterpart of the fMRI paper's Figure 3."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page.parts import Figure, Section, Table
from brainlayers.report.page.style import COLOURS, in_words, interval_text, joined, p_text, panels


def build(store: Store) -> Section:
    source, settings = store.attrs["source"], store.settings["decode_categories"]
    section = Section(f"Category decoding from {source}s", exclusions=store.attrs["notes"])
    if "scores" not in store:
        section.blocks.append(f"No {source} could be decoded.")
        return section
    scores, comparisons = store.table("scores"), store.table("comparisons")
    chance = 1 / len(store.attrs["categories"])
    paper = settings["protocol"] == "paper"
    tested_on = "the paper's splits of each object's images" if paper else f"held-out {store.attrs['units']}"
    spread = "the middle 95% of the splits" if paper else f"95% intervals over {store.attrs['units']}"
    correction = "uncorrected, and far too small" if paper else "corrected for their number"
    confounded = store.attrs.get("confounded", [])
    if len(tested := scores[~scores["name"].isin(confounded)]):
        section.findings = _findings(tested, store.attrs, tested_on)
    if confounded:
        section.findings.append(
            f"The runs go with the categories, so accuracy in {in_words(confounded)} is not tested, and says "
            "nothing about a category code."
        )
    section.blocks = [
        Figure(
            "accuracy",
            _bars(scores, chance),
            f"Balanced accuracy of a linear SVM on {tested_on}, with {spread}. The dashed line is chance.",
        ),
        Table(
            "accuracies",
            scores.rename(columns={"name": source}),
            f"P-values against chance are {correction}.",
        ),
        Table(
            "by_category",
            store.table("by_category").rename(columns={"name": source}),
            "The share of each category's samples that were right.",
        ),
    ]
    if len(comparisons):
        test = (
            "Welch's one-sided test over splits" if paper else f"A jackknife test over {store.attrs['units']}"
        )
        caption = f"{test}, for every pair of {source}s. The values under p are {correction}."
        section.blocks.insert(2, Table("comparisons", comparisons.sort_values("p_uncorrected"), caption))
    section.methods = _methods(store.attrs, settings)
    return section


def _findings(scores: pd.DataFrame, attrs: dict[str, Any], tested_on: str) -> list[str]:
    n_categories, source = len(attrs["categories"]), attrs["source"]
    best = scores.loc[scores["accuracy"].idxmax()]
    details = [interval_text(best, ".0%"), f"chance {1 / n_categories:.1%}", p_text(best["p"])]
    figures = f"{best['accuracy']:.0%} ({joined(details, '; ')})"
    n_above = int((scores["p"] <= ALPHA).sum())
    if scores["p"].notna().any() and not n_above:
        return [
            f"No {source} decodes the {n_categories} categories significantly above chance on {tested_on}."
        ]
    if len(scores) == 1:
        return [
            f"The {source} '{best['name']}' decodes {n_categories} categories on {tested_on} at {figures}."
        ]
    count = f"{n_above} of {len(scores)} {source}s decode {n_categories} categories above chance"
    if not n_above:
        count = f"{n_categories} categories were decoded from {len(scores)} {source}s"
    return [f"{count} on {tested_on}. The highest accuracy is {best['name']}'s, {figures}."]


def _bars(scores: pd.DataFrame, chance: float) -> Canvas:
    canvas, (axes,) = panels(1, size=(6, 0.9 + 0.24 * len(scores)))
    rows = np.arange(len(scores))
    models = pd.factorize(scores["name"].str.rpartition("/")[0])[0]
    # Black is left out, for the intervals to show.
    axes.barh(rows, scores["accuracy"], height=0.7, color=[COLOURS[model % 6] for model in models])
    axes.hlines(rows, scores["low"], scores["high"], color="black", linewidth=1)
    axes.axvline(chance, color="black", linestyle="--", linewidth=0.8)
    axes.set_yticks(rows, scores["name"])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.3, -0.7), xlabel="Balanced accuracy")
    return canvas


def _methods(attrs: dict[str, Any], settings: dict[str, Any]) -> str:
    units = attrs["units"]
    sentences = [
        attrs["selection"],
        f"Categories were decoded by one-against-rest linear SVMs (C = {settings['c']:g}), with "
        "features z-scored on the training data and all categories weighted equally.",
    ]
    if attrs["source"] == "ROI":
        pooled = settings["pool_subjects"]
        sentences.append(
            "Voxels were pooled over subjects."
            if pooled
            else "Each subject had a classifier, and hits were summed."
        )
    if settings["protocol"] == "paper":
        sentences.append(
            "Accuracy is the median over 20 random splits that train on 20 in 27 of each object's samples. "
            "Accuracies were compared by Welch's one-sided test over the splits, without correction."
        )
    else:
        if attrs["source"] == "ROI" and units == "objects":
            sentences.append(
                "Where the runs were known, their baselines were fitted in training, and removed."
            )
        folds = (
            f"{settings['n_folds']} folds of held-out objects"
            if units == "objects"
            else "one run held out at a time"
        )
        sentences.append(
            f"Accuracy was measured with {folds}. It was tested against chance by refitting the SVM's "
            f"least-squares form to {settings['n_permutations']:,} relabellings, corrected by the largest "
            f"accuracy of each. Intervals and pairwise tests came from a jackknife over {units}, with its "
            "variance doubled for the reuse of data across folds, and with Holm's correction."
        )
    return joined(sentences)
