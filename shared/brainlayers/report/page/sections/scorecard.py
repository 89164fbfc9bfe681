"""All models side by side, on where and when they match the brain."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from brainlayers.core.store import Store
from brainlayers.numerics.depth.preferred import N_WINDOWS
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table
from brainlayers.report.scorecard.orders import TIE

_PANELS = {
    "fit": "Fit, as a share of the ceiling",
    "area_order": "Layer order follows area order",
    "time_order": "Layer order follows time",
}
_LEADS = {
    "fit": ("the share of the ceiling is highest for", ".0%"),
    "area_order": ("layer order follows area order best in", "z.2f"),
    "time_order": ("layer order follows time best in", "z.2f"),
}
_NO_ORDER = {
    "area_order": "no model's layers are shown to follow area order",
    "time_order": "no model's layers are shown to follow time",
}
_CAPTION = (
    "Each study's models, the best first, with 95% intervals and their rank on each measure. An open circle "
    "is the untrained twin of the network above it. An order of 1 is the brain's, 0 none and −1 the reverse. "
    "An order whose interval includes 0 is not ranked."
)
_METHODS = (
    "Fit is the RSA score of a model's best layer, chosen on the other subjects, divided by the upper noise "
    "ceiling and averaged over ROIs and subjects. Area order compares the preferred depths at the levels of "
    "the hierarchy: over all pairs of levels, it is the mean rise in depth divided by the root of the "
    f"squared mean absolute change plus {TIE}². Time order does the same over up to {N_WINDOWS} windows of "
    "the times at which the model matches. Both were tested on the mean rise, by the bootstrap, two-sided "
    "and not corrected for the number of models. Networks that differ only in their seed were averaged, and "
    "their spread was added to the interval."
)
_TIME_FROM = {
    "layers": "time order is that of the layers' matches with the M/EEG's RDMs",
    "features": "time order is that of the decoded features",
}


def build(store: Store) -> Section:
    scores, studies = store.table("scores"), store.attrs["studies"]
    cards = {_title(study): scores[scores["study"] == study["study"]] for study in studies}
    section = Section("Which model fits, where and when?")
    section.findings = [f"{_title(study)}: {_finding(cards[_title(study)], study)}" for study in studies]
    section.exclusions = [f"{_title(study)}: {note}" for study in studies for note in study.get("notes", [])]
    section.methods = style.joined([_METHODS, *map(_basis, studies)])
    if len(scores):
        shown = scores.astype({"rank": "Int64"})
        section.blocks = [
            Figure("ranking", _draw({title: card for title, card in cards.items() if len(card)}), _CAPTION),
            Table(
                "scores", shown, "The scorecard. Training gain is the fit less that of the untrained twin."
            ),
        ]
    return section


def _title(study: dict[str, Any]) -> str:
    return f"{study['study']} (simulated)" if study["simulated"] else study["study"]


def _basis(study: dict[str, Any]) -> str:
    parts = []
    if study.get("fit_rois"):
        parts.append(f"fit is {study['measure']}, in {style.in_words(study['fit_rois'])}")
    if len(study.get("order_rois", [])) > 1:
        parts.append(f"area order is over {style.in_words(study['order_rois'])}")
    parts += [_TIME_FROM[study["time_from"]]] if study["time_from"] else []
    return f"In {_title(study)}, {'; '.join(parts)}." if parts else ""


def _finding(card: pd.DataFrame, study: dict[str, Any]) -> str:
    if card.empty and study.get("rois"):
        return "the scorecard is empty, for want of a noise ceiling or of two areas in a known order."
    if card.empty:
        return "the scorecard is empty, for no model is shown to match these data."
    ranked = dict(list(card.sort_values("rank", kind="stable").groupby("measure")))
    return "; ".join(_leaders(ranked[name], name) for name in _LEADS if name in ranked) + "."


def _leaders(rows: pd.DataFrame, measure: str) -> str:
    """The best model with its interval and the runner-up, or else those that tie for the best."""
    claim, form = _LEADS[measure]
    ranked = rows if measure == "fit" else rows[rows["low"] > 0]
    if ranked.empty:
        best = rows.sort_values("score").iloc[-1]
        return f"{_NO_ORDER[measure]} (the highest is {best['model']}: {_estimate(best, form)})"
    tied = ranked[ranked["rank"] == 1]
    if len(tied) > 1:
        return f"{claim} {style.in_words(tied['model'])} ({tied['score'].iloc[0]:{form}})"
    second = "".join(
        f", then {row['model']} ({row['score']:{form}})" for row in ranked[1:2].to_dict("records")
    )
    return f"{claim} {tied['model'].item()} ({_estimate(tied.iloc[0], form)}){second}"


def _estimate(row: pd.Series, form: str) -> str:
    p = style.p_text(row["p"]) if pd.notna(row["p"]) else ""
    return style.joined([format(row["score"], form), style.interval_text(row, form), p], ", ")


def _draw(cards: dict[str, pd.DataFrame]) -> Canvas:
    models = [_listed_models(card) for card in cards.values()]
    heights = [0.9 + 0.22 * len(names) for names in models]
    canvas = Canvas(figsize=(9.5, sum(heights)), layout="constrained")
    rows = canvas.subplots(len(cards), len(_PANELS), squeeze=False, sharey="row", height_ratios=heights)
    for axes, (title, card), names in zip(rows, cards.items(), models, strict=True):
        seeds = card.groupby("model")["seeds"].first()
        labels = [f"{name} ({seeds[name]} seeds)" if seeds[name] > 1 else name for name in names]
        axes[0].set_yticks(range(len(names)), labels)
        axes[0].set_ylim(len(names) - 0.5, -0.5)
        axes[0].set_title(title, loc="left", fontweight="bold")
        for ax, measure in zip(axes, _PANELS, strict=True):
            _draw_panel(ax, measure, card, names)
    return canvas


def _listed_models(card: pd.DataFrame) -> list[str]:
    """By score on the first measure that each has, with an untrained twin right after its network."""
    scores = card.pivot_table(index="model", columns="measure", values="score").reindex(columns=list(_PANELS))
    twins = card.groupby("model")["twin"].first().dropna()
    best_first = scores.sort_values(list(_PANELS), ascending=False).index
    ranked = [model for model in best_first if model not in twins.to_numpy()]
    names = dict.fromkeys(name for model in ranked for name in (model, twins.get(model, model)))
    return [name for name in names if name in scores.index]


def _draw_panel(ax: Axes, measure: str, card: pd.DataFrame, models: list[str]) -> None:
    rows = card[card["measure"] == measure]
    ax.set(xlabel=_PANELS[measure])
    if rows.empty:
        ax.text(0.5, 0.5, "not measured", ha="center", va="center", color="0.45", transform=ax.transAxes)
        ax.set_xticks([])
        return
    ax.update_datalim([(0 if measure == "fit" else -1, 0), (1, 0)])
    ax.axvline(0, color=style.CEILING, zorder=0)
    colour = style.COLOURS[list(_PANELS).index(measure)]
    for row in rows.to_dict("records"):
        place, untrained = models.index(row["model"]), row["model"] in card["twin"].to_numpy()
        ax.plot([row["low"], row["high"]], [place, place], color=colour, linewidth=1.2)
        ax.plot(row["score"], place, "o", color=colour, markerfacecolor="white" if untrained else colour)
        rank = f"{row['rank']:.0f}" if pd.notna(row["rank"]) else "–"
        ax.text(1.01, place, rank, va="center", color="0.35", transform=ax.get_yaxis_transform())
