"""Which layer matches which ROI."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import rsa_figures
from brainlayers.report.page.parts import Figure, Section, known_tables
from brainlayers.report.page.rsa_additions import add_depth, add_unique_variance
from brainlayers.report.page.rsa_methods import methods
from brainlayers.report.page.style import in_words, interval_text, joined, p_text

_KINDS = {"animal": "a brain area of another species", "behaviour": "behaviour, not a brain area"}
Tables = dict[str, pd.DataFrame]


def build(store: Store) -> Section:
    captions = _captions(store)
    tables = {name: store.table(name) for name in captions if name in store}
    # Stores of the first release lack these columns.
    for name, value in {"kind": "human", "description": "", "needs_runs": False}.items():
        tables["rois"][name] = tables["rois"].get(name, value)
    section = Section(
        "Representational similarity",
        [*_model_findings(store, tables)],
        [*_descriptions(store, tables["rois"]), *_figures(store, tables)],
        store.attrs["notes"],
        methods(store, tables["rois"], tables["scores"]),
    )
    if len(tables["scores"]):
        add_depth(section, store, tables["scores"]["model"].iloc[0])
        add_unique_variance(section, store, tables["scores"]["model"].iloc[0])
    section.findings += [
        *_kinds(tables["rois"]),
        *_cka_findings(tables),
        *_data_findings(tables),
        *_distance_findings(store, tables["rois"]),
        *_cautions(store, tables),
    ]
    section.blocks += known_tables(captions, tables)
    return section


def _model_findings(store: Store, tables: Tables) -> Iterator[str]:
    if tables["best"].empty:
        return
    model, scores = tables["best"]["model"].iloc[0], tables["scores"].rename(columns={"layer": "best_layer"})
    # Weighted rows come last, and are the headline wherever the ROI has enough objects for them.
    best = tables["best"].query("model == @model").drop_duplicates("roi", keep="last")
    best = best.merge(scores[["roi", "model", "measure", "best_layer", "p"]])
    fitting, others = best[~(best["p"] > ALPHA)], best[best["p"] > ALPHA]
    tested = {"weighted": f"reweighted and tested on held-out {store.attrs['held_out']}"}
    for measure, own in fitting.groupby("measure", sort=False):
        how = tested.get(str(measure), measure)
        layers = in_words(_best_layer(row, in_full=len(own) <= 2) for row in own.to_dict("records"))
        yield " ".join([f"The best layer of {model}, {how}, is {layers}.", *_ties(own)])
    if len(others):
        yield f"In {in_words(others['roi'])}, {model}'s best layer does not fit significantly."
    if "all_layers" in tables:
        together = tables["all_layers"].query("layers > 1").merge(fitting[["roi", "model"]])
        if places := [f"{row['score']:.2f} in {row['roi']}" for row in together.to_dict("records")]:
            yield f"All its layers together reach r = {in_words(places)}."
    yield from _rivals(model, tables["model_comparisons"].merge(best[["roi", "measure"]]))


def _kinds(rois: pd.DataFrame) -> Iterator[str]:
    others = rois[rois["kind"] != "human"]
    if len(others):
        yield " ".join(f"{row['roi']} is {_KINDS[row['kind']]}." for row in others.to_dict("records"))


def _best_layer(row: dict[Any, Any], in_full: bool) -> str:
    details = [f"r = {row['score']:.2f}"]
    if in_full:
        details += [interval_text(row), p_text(row["p"]) if pd.notna(row["p"]) else ""]
    return f"{row['best_layer']} in {row['roi']} ({joined(details, ', ')})"


def _ties(best: pd.DataFrame) -> Iterator[str]:
    tied = best.dropna(subset="tied_layers")
    if len(tied) > 2:
        yield f"In {in_words(tied['roi'])} it cannot be told from one or more other layers; see the tables."
    elif len(tied):
        places = [f"{layers} in {roi}" for roi, layers in zip(tied["roi"], tied["tied_layers"], strict=True)]
        yield f"It cannot be told from {'; or from '.join(places)}."


def _rivals(model: str, comparisons: pd.DataFrame) -> Iterator[str]:
    own = comparisons[comparisons["first"] == model].dropna(subset="p")
    differing = own[own["p"] <= ALPHA]
    for word, rows in [
        ("better", differing.query("difference > 0")),
        ("worse", differing.query("difference < 0")),
    ]:
        if len(rows):
            places = [f"{in_words(r['second'])} in {roi}" for roi, r in rows.groupby("roi", sort=False)]
            yield f"{model} fits {word} than {'; '.join(places)}."
    if len(own) and differing.empty:
        yield f"No other model can be told from {model} in its fit to any ROI."


def _cka_findings(tables: Tables) -> Iterator[str]:
    if "cka" not in tables or tables["best"].empty:
        return
    model, rois, scores = tables["best"]["model"].iloc[0], tables["rois"], tables["scores"]
    own = scores[(scores["model"] == model) & scores["roi"].isin(rois["roi"][rois["ranked"]])]
    highest = own.loc[own.dropna(subset="cka").groupby("roi", sort=False)["cka"].idxmax()]
    if places := [f"{row['layer']} in {row['roi']} ({row['cka']:.2f})" for row in highest.to_dict("records")]:
        yield f"The debiased CKA of {model} is highest for {in_words(places)}. It comes with no test."


def _distance_findings(store: Store, rois: pd.DataFrame) -> Iterator[str]:
    others = rois[rois["distance"] != "crossnobis"]
    if store.settings["fit_rsa"]["distance"] == "crossnobis" and len(others):
        rest = in_words(others["roi"])
        yield f"Crossnobis distances need repeated responses, and could not be computed in {rest}."


def _data_findings(tables: Tables) -> Iterator[str]:
    rois = tables["rois"].merge(tables["ceilings"].query("measure == 'unweighted'"))
    if len(unranked := rois[~rois["ranked"]]):
        yield (
            f"The noise ceiling is not reliably above zero in {in_words(unranked['roi'])}, "
            "so no model is ranked there."
        )
    if len(known := rois[rois["ranked"]].dropna(subset="lower")):
        bands = [
            f"{row['lower']:.2f} to {row['upper']:.2f} in {row['roi']}" for row in known.to_dict("records")
        ]
        yield f"The noise ceiling is {in_words(bands)}."
    if len(unchecked := rois[rois["needs_runs"]]):
        yield (
            f"The ceiling is not tested in {in_words(unchecked['roi'])}: images that shared their runs "
            "agree even in pure noise, and the study does not say which did. Give the runs in "
            "responses/sub-<id>/runs.tsv."
        )
    if len(unknown := rois[rois["lower"].isna()]):
        yield (
            f"A single RDM without enough repeats gives no noise ceiling, so the reliability of "
            f"{in_words(unknown['roi'])} is unknown."
        )


def _cautions(store: Store, tables: Tables) -> Iterator[str]:
    scores, subjects = tables["scores"], tables["rois"].set_index("roi")["subjects"]
    if scores.empty:
        return
    if len(single := subjects[subjects == 1]):
        where = "" if len(single) == len(subjects) else f" in {in_words(single.index)}"
        yield f"With one RDM{where}, intervals and tests generalise over objects only, not over subjects."
    if subjects.max() == 2:
        yield (
            "Intervals and comparisons generalise to other people as well as other objects, so two "
            "subjects make them wide."
        )
    if len(above := scores[scores["above_ceiling"]]):
        yield (
            f"Some scores in {in_words(above['roi'].unique())} lie above the noise ceiling; the table "
            "of scores flags them."
        )
    if store.attrs["held_out"] == "images":
        yield (
            "Weights were tested on other images of the training objects, where even an unrelated model "
            "scores above zero."
        )
    if store.settings["fit_rsa"]["comparison"] == "steiger":
        yield (
            "Comparisons use Steiger's test, uncorrected, which finds far too many differences between RDMs."
        )


def _descriptions(store: Store, rois: pd.DataFrame) -> Iterator[str]:
    if len(described := rois[rois["description"].fillna("") != ""]):
        yield " ".join(
            f"{row['roi']}: {row['description'].rstrip('.')}." for row in described.to_dict("records")
        )
    if models := store.attrs["models"]:
        yield "Models: " + "; ".join(f"{entry['model']}, {entry['description']}" for entry in models) + "."


def _figures(store: Store, tables: Tables) -> Iterator[Figure]:
    scores, ceilings = tables["scores"], tables["ceilings"]
    for measure in scores["measure"].unique()[::-1]:
        own = scores[scores["measure"] == measure], ceilings[ceilings["measure"] == measure]
        scored = tables["rois"][tables["rois"]["roi"].isin(own[0]["roi"])]
        yield Figure(
            f"{measure}_scores",
            rsa_figures.layer_profiles(*own, scored),
            f"The {measure} fit of each layer, with its 95% interval. A grey band is the noise ceiling.",
        )
    if "cka" in tables and tables["cka"]["cka"].notna().any():
        rois = tables["rois"][tables["rois"]["roi"].isin(tables["cka"]["roi"])]
        yield Figure(
            "cka",
            rsa_figures.cka_profiles(scores[scores["measure"] == "unweighted"], tables["cka"], rois),
            "Each layer's debiased linear CKA with the ROI's patterns. Small dots are subjects.",
        )
    brain = store.read("brain_rdms")
    means = {
        title: brain["rdms"][brain["roi"].values == roi].mean("rdm").values
        for roi, title in zip(tables["rois"]["roi"], rsa_figures.roi_titles(tables["rois"]), strict=True)
    }
    distances = in_words(tables["rois"]["distance"].unique())
    order = ", with objects sorted by category" if "category" in brain else ""
    yield Figure(
        "brain_rdms",
        rsa_figures.rdm_grid(means, brain),
        f"Each ROI's mean RDM over subjects{order}. Distances: {distances}.",
    )
    if scores.empty:
        return
    models = store.read("model_rdms")
    names = rsa_figures.layer_names(pd.DataFrame({key: models[key].values for key in ("model", "layer")}))
    rdms = {name.replace(" ", "\n", 1): rdm for name, rdm in zip(names, models["rdms"].values, strict=True)}
    yield Figure("model_rdms", rsa_figures.rdm_grid(rdms, models), f"Each layer's unweighted RDM{order}.")
    if len(explained := scores.dropna(subset="percent_explained")):
        best = tables["best"].query("measure == 'unweighted'")
        yield Figure(
            "percent_explained",
            rsa_figures.percent_explained(explained, best[best["model"] == best["model"].iloc[0]]),
            "The squared unweighted score, as a percentage of the reliable variance. Boxes mark the best "
            f"layer of {best['model'].iloc[0]}.",
        )


def _captions(store: Store) -> dict[str, str]:
    """Of the tables that the section reads, in the order in which it shows them."""
    paper = store.settings["fit_rsa"]["comparison"] == "steiger"
    test = "Steiger's test, uncorrected" if paper else "bootstrap, Holm-corrected"
    return {
        "best": "Each model's best layer, and the layers that cannot be told from it. Having been chosen, "
        "its score is a little optimistic.",
        "all_layers": "Each model's weighted fit from all its layers together, with its 95% interval.",
        "scores": "Every score, with its 95% interval. p and p_within_category are corrected over all layers "
        "and ROIs; the second asks for a fit beyond the categories.",
        "layer_comparisons": f"Pairs of layers: the first less the second ({test}). "
        "p_these_subjects is from the bootstrap over objects alone, and says nothing of other people.",
        "model_comparisons": f"Pairs of models at their best layers, allowing for that choice ({test}).",
        "cka": "Linear CKA with each subject. cka is debiased; cka_biased is large even for an unrelated "
        "wide layer, and serves only to compare with other work.",
        "rois": "What each ROI is, whether its noise ceiling is above zero, and its split-half reliability.",
        "ceilings": "Noise ceilings with 95% intervals over objects. "
        "Weighted ones use the weighted fit's folds.",
    }
