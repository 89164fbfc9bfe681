"""Each model's order of features across layers, against the brain's order in time."""

from typing import Any

import numpy as np
import pandas as pd

from brainlayers.core.store import Store
from brainlayers.report import style
from brainlayers.report.parts import Figure, Section, Table

_METHODS = (
    "Features that were decodable from the brain were ordered by each subject's peak time, and in each "
    "model by the first layer at which they beat the floor from image identity; those that never did came "
    "last. Features that are identical for the models were counted once. The score is Kendall's tau-a "
    "between the two orders, averaged over subjects. Its interval adds the variances over subjects and "
    "stimuli, and its p-value comes from permuting the features, with Holm's correction over models."
)


def build(store: Store) -> Section:
    scores, arrivals = store.table("scores"), store.table("arrivals")
    section = Section("Order of features", exclusions=store.attrs["notes"], methods=_METHODS)
    scored = scores.dropna(subset="score")
    if scored.empty:
        section.findings = [
            "Too few features are decodable from the brain to compare their order with a model's."
        ]
        return section
    results = style.in_words([_result(row) for row in scored.to_dict("records")])
    section.findings = [f"The order of features matches the brain's (1 the same, 0 unrelated) by {results}."]
    n_steps = arrivals.groupby("model", sort=False)["first_layer"].nunique()
    if flat := [model for model in scored["model"] if n_steps[model] == 1]:
        section.findings.append(
            f"In {style.in_words(flat)} the features all arrive in one layer or never, so the score reflects "
            "only which of them never do."
        )
    section.blocks = [
        _figure(arrivals[arrivals["model"].isin(scored["model"])]),
        Table("scores", scores, "Order scores, with 95% intervals over subjects and stimuli."),
        Table(
            "arrivals",
            arrivals[["model", "feature", "peak_ms", "first_layer"]],
            "The orders that were compared.",
        ),
    ]
    return section


def _result(row: dict[Any, Any]) -> str:
    interval = f"95% interval {row['low']:.2f} to {row['high']:.2f}, " if np.isfinite(row["low"]) else ""
    return f"{row['score']:.2f} in {row['model']} ({interval}{style.p_text(row['p'])})"


def _figure(arrivals: pd.DataFrame) -> Figure:
    models = list(arrivals.groupby("model", sort=False))
    canvas, axes = style.panels(len(models), columns=3, size=(3.3, 2.8))
    for ax, (model, rows) in zip(axes, models, strict=True):
        for row in rows.to_dict("records"):
            ax.plot(row["peak_ms"], row["depth"] + 1, "o", label=row["feature"])
        n_layers = rows["n_layers"].iloc[0]
        ax.set_yticks(range(1, n_layers + 2), [*map(str, range(1, n_layers + 1)), "never"])
        ax.set(title=model, xlabel="Peak in the brain (ms)", ylabel="First layer", ylim=(0.5, n_layers + 1.5))
    canvas.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    caption = "Each feature's median peak over subjects, against the first layer in which it beats its floor."
    return Figure("order", canvas, caption)
