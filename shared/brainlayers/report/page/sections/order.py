"""Each model's order of features across layers, and how long their codes last, against the brain's."""

from typing import Any

import pandas as pd
import xarray as xr

from brainlayers.core.store import Store
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table
from brainlayers.report.page.time_courses import draw_matrix

_METHODS = (
    "Features that were decodable from the brain were ordered by each subject's peak time, and in each "
    "model by the first layer at which they beat the floor from image identity. Features that are identical "
    "for the models were counted once. The score is Kendall's tau-a between the two orders, averaged over "
    "subjects; a pair counted 0 if its features arrived together or if either never did. Its interval adds "
    "the variances over subjects and stimuli, and its p-value is the larger of a t-test on that variance and "
    "a permutation of the features that arrived, with Holm's correction over models."
)
_TIME_METHODS = (
    " For generalization over time, each layer responded for one step, one step after the layer that fed it, "
    "and the sensors of all layers that responded at once were summed. The steps of one module shared their "
    "projection. Squareness is the score between distant times as a share of the score at those times, both "
    "less chance: over the significant times in the brain, and over those above half the peak in a model."
)
_MOST_FEATURES = 6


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
    if flat := [model for model in scored["model"] if n_steps[model] <= 1]:
        section.findings.append(
            f"In {style.in_words(flat)} no feature arrives in a later layer than another, so there is no "
            "order to match."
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
    if "models" in store:
        _add_persistence(section, store)
    return section


def _add_persistence(section: Section, store: Store) -> None:
    table = store.table("squareness")
    means = table.groupby("model", sort=False)[["squareness", "brain_squareness"]].mean()
    results = style.in_words(
        [f"{own:z.2f} in {model} (brain: {brain:z.2f})" for model, own, brain in means.itertuples()]
    )
    square = table[table["squareness"] > 0.5].groupby("model", sort=False)["feature"].agg(list)
    lasting = "; ".join(f"{style.in_words(features)} in {model}" for model, features in square.items())
    section.findings.append(
        f"The mean squareness of generalization over time (1 a lasting code, 0 a changing one) is {results}. "
        f"It is above 0.5 for {lasting or 'no feature in any model'}."
    )
    section.methods += _TIME_METHODS
    section.blocks += [
        _matrices(store.read("brain")["effects"], store.read("models")["effects"], table),
        Table(
            "squareness", table, "Squareness of the features that are decodable from both model and brain."
        ),
    ]


def _matrices(brain: xr.DataArray, models: xr.DataArray, table: pd.DataFrame) -> Figure:
    features = list(table["feature"].unique()[:_MOST_FEATURES])
    rows = [("Brain (ms)", 1000, brain, table.groupby("feature")["brain_squareness"].first())]
    for model, own in table.groupby("model", sort=False):
        rows.append((f"{model} (steps)", 1, models.sel(model=model), own.set_index("feature")["squareness"]))
    canvas, axes = style.panels(len(rows) * len(features), len(features), size=(1.9, 1.8))
    for number, (label, scale, effects, squareness) in enumerate(rows):
        panels = axes[number * len(features) :][: len(features)]
        panels[0].set_ylabel(label)
        for ax, feature in zip(panels, features, strict=True):
            if feature not in squareness:
                ax.set(xticks=[], yticks=[], title=f"{feature}: too weak", frame_on=False)
                continue
            matrix = effects.sel(feature=feature).dropna("time", how="all").dropna("train_time", how="all")
            shares = matrix.values / matrix.values.diagonal().max()
            image = draw_matrix(ax, scale * matrix["time"].values, shares, 0)
            image.set_clim(-1, 1)
            ax.set_title(f"{feature}: {squareness[feature]:z.2f}")
            ax.locator_params(integer=True, nbins=6 if scale == 1 else 3)
    canvas.colorbar(image, ax=axes, shrink=0.5, label="Score above chance, as a share of its peak")
    caption = (
        "A decoder trained at one time (up) and tested at another (across), with its squareness. A "
        "feedforward network has other units at each step, so it is diagonal by construction, and what shows "
        "off its diagonal is the noise of the projections. A recurrent one is square if it holds its code."
    )
    return Figure("generalization", canvas, caption)


def _result(row: dict[Any, Any]) -> str:
    details = style.joined([style.interval_text(row), style.p_text(row["p"])], ", ")
    return f"{row['score']:.2f} in {row['model']} ({details})"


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
