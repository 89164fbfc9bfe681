"""Choices, response times and categorical perception: the counterpart of Gwilliams and King's Figure 1."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from brainlayers.core.store import Store
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table

_SENTENCES = {
    "slope": "The log odds of a choice change by {mean:.3g} per unit of evidence",
    "slowing_ms": "Responses to weak evidence take {mean:+.0f} ms compared with strong evidence",
    "pull": "{share:.0%} of continuous reports lie beyond the stimulus towards its category, where linear "
    "perception gives 50%",
    "ambiguity_effect": "From the clearest to the most ambiguous pairs, the share judged the same changes by "
    "{mean:+.2f}",
}
_METHODS = {
    "slope": "Each subject's choices were fitted with a logistic function of the signed evidence, with "
    "a lapse rate.",
    "slowing_ms": "Response times were compared between the weaker and the stronger half of the levels of "
    "evidence.",
    "pull": "Categorical perception was measured as the share of continuous reports lying beyond an "
    "ambiguous stimulus towards its category.",
    "ambiguity_effect": "The fall in 'same' answers with ambiguity was measured among pairs equally far "
    "apart.",
}


def build(store: Store) -> Section:
    effects, subjects = store.table("effects"), store.table("subjects")
    section = Section("Behaviour", exclusions=store.attrs["notes"], methods=_methods(effects))
    section.findings = [_finding(row, store.attrs["min_subjects"]) for row in effects.to_dict("records")]
    section.blocks = [
        _figure(store.table("curves"), store.table("reports"), subjects),
        Table("effects", effects, "Means over subjects, with 95% intervals and corrected p-values."),
        Table("subjects", subjects.dropna(axis="columns", how="all"), "Each subject's measures."),
    ]
    return section


def _methods(effects: pd.DataFrame) -> str:
    sentences = ["The analysis follows Gwilliams and King (2017).", *effects["measure"].map(_METHODS)]
    if effects["p"].notna().any():
        sentences.append(
            "Tests were one-sided t-tests over subjects, with Holm's correction for their number."
        )
    return " ".join(sentences)


def _finding(effect: dict[Any, Any], min_subjects: int) -> str:
    claim = _SENTENCES[effect["measure"]].format(share=effect["mean"] + 0.5, **effect)
    if effect["n_subjects"] < min_subjects:
        return f"{claim} (not tested: that needs {min_subjects} subjects, not {effect['n_subjects']})."
    return f"{claim} ({effect['n_subjects']} subjects, {style.p_text(effect['p'])})."


def _figure(curves: pd.DataFrame, reports: pd.DataFrame, subjects: pd.DataFrame) -> Figure:
    def named(*names: str) -> pd.DataFrame:
        return curves[curves["curve"].isin(names)]

    plots: list[tuple[Callable[[Axes, pd.DataFrame], None], pd.DataFrame]] = [
        (_draw_reports, reports),
        (_draw_pairs, named("identical pairs", "different pairs")),
        (partial(_draw_choices, subjects=subjects), named("choice")),
        (_draw_times, named("response_time")),
    ]
    plots = [(draw, rows) for draw, rows in plots if len(rows)]
    canvas, axes = style.panels(len(plots), size=(2.7, 2.6))
    for ax, (draw, rows) in zip(axes, plots, strict=True):
        draw(ax, rows)
    caption = "Means over subjects, with 95% intervals where there are enough subjects."
    return Figure("behaviour", canvas, caption)


def _draw_reports(ax: Axes, reports: pd.DataFrame) -> None:
    ax.axline((0, 0), slope=1, color=style.CEILING, zorder=0)
    ax.scatter(reports["report"], reports["evidence"], s=200 * reports["share"], linewidths=0)
    ax.set(title="Continuous reports (area: share)", xlabel="Report", ylabel="Evidence")
    ax.margins(0.1)


def _draw_pairs(ax: Axes, points: pd.DataFrame) -> None:
    for name, rows in points.groupby("curve"):
        _draw_points(ax, rows, "o-", label=name)
    ax.set(title="Same or different", xlabel="Ambiguity", ylabel="Share judged the same", ylim=(0, 1.02))
    ax.legend()


def _draw_choices(ax: Axes, points: pd.DataFrame, subjects: pd.DataFrame) -> None:
    evidence = np.linspace(points["level"].min(), points["level"].max(), 100)
    log_odds = np.outer(evidence, subjects["slope"]) + subjects["intercept"].to_numpy()
    attending = 1 - subjects["lapse"].to_numpy() if "lapse" in subjects else 1
    ax.plot(evidence, (1 + attending * np.tanh(log_odds / 2)) / 2, color=style.CEILING, linewidth=1)
    _draw_points(ax, points, "o")
    ax.set(title="Choices (grey: each subject's fit)", xlabel="Evidence", ylabel="Share of choice 1")


def _draw_times(ax: Axes, points: pd.DataFrame) -> None:
    _draw_points(ax, points, "o-")
    ax.set(title="Response times", xlabel="Evidence", ylabel="Seconds")


def _draw_points(ax: Axes, points: pd.DataFrame, marks: str, label: object = None) -> None:
    error = points["high"] - points["mean"]
    ax.errorbar(points["level"], points["mean"], error, fmt=marks, markersize=4, label=label)
