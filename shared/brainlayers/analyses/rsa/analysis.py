"""From a study's brain data and layers to tidy tables of ceilings, scores and comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.rsa.cka import CKA_COLUMNS, cka_table
from brainlayers.analyses.rsa.ranking import Contest, Standings, rank
from brainlayers.analyses.rsa.reliability import (
    RoiReliability,
    ceiling_table,
    judge_regions,
    roi_table,
)
from brainlayers.analyses.rsa.stacking import all_layers_table
from brainlayers.analyses.rsa.unique import variance_tables
from brainlayers.core.arrays import Array
from brainlayers.core.trees import Row
from brainlayers.matching.brain import Brain
from brainlayers.matching.depth import depth_table
from brainlayers.matching.layer_fits import Fitter, LayerFit, measure_folds, usable_fits
from brainlayers.matching.settings import RsaSettings
from brainlayers.networks.layer_store import LayerStore
from brainlayers.numerics.rdms.permutation import family_p, permutation_p
from brainlayers.numerics.stats.bootstrap import object_counts
from brainlayers.numerics.weighting.ceilings import Ceilings
from brainlayers.runtime.parallel import spread, workers

_COLUMNS = {
    "scores": "roi model layer measure score low high above_ceiling percent_explained p p_within_category",
    "best": "roi model measure best_layer score low high tied_layers",
    "layer_comparisons": "roi model measure first second difference p p_uncorrected",
    "model_comparisons": "roi measure first second difference p p_uncorrected",
}


@dataclass(frozen=True)
class Analysis:
    tables: dict[str, pd.DataFrame]
    """`rois`, `ceilings`, `scores`, `best` and the others that docs/rsa.md lists."""
    samples: dict[str, xr.Dataset]
    """Scores and upper ceilings on the data and the bootstrap samples, by `<measure>/roi<number>`."""
    fits: list[LayerFit]
    held_out: str
    """What the weighted fit was tested on: `objects` or `images`."""
    n_folds: int
    """The weighted fit's test sets of objects, over all repeats."""
    notes: list[str]


def analyse(brain: Brain, models: Sequence[LayerStore], settings: RsaSettings) -> Analysis:
    fitter, regions = Fitter(brain, settings), brain.regions
    counts = object_counts(len(brain.design.objects), settings.bootstraps, settings.seed)
    with workers():
        fits, notes = usable_fits(fitter.fit_models(models))
        reliability = judge_regions(regions, fitter.test_sets, counts, settings)
        rois = roi_table(regions, reliability)
        entries = [(fit.model, fit.layer) for fit in fits]
        contests = {
            (index, measure): Contest(region.name, measure, entries, folds, bool(rois["ranked"][index]))
            for index, region in enumerate(regions)
            for measure, folds in measure_folds(fits, region, index).items()
        }
        ranked = spread(
            partial(rank, counts=counts, settings=settings), [*contests.values()], "Comparing layers"
        )
    p_values = _permutation_p_values(fits, len(regions))
    rows: dict[str, list[Row]] = {name: [] for name in _COLUMNS}
    samples = {}
    for (index, measure), standings in zip(contests, ranked, strict=True):
        roi, ceilings, scores = rois.iloc[index], reliability[index].ceilings[measure], standings.scores
        scores["above_ceiling"] = (scores["score"] > ceilings.bounds[1, 0]) & roi["ranked"]
        if measure == "weighted":
            scores = scores.assign(**{name: p[:, index] for name, p in p_values.items()})
        elif roi["ranked"]:
            scores["percent_explained"] = _percent(scores["score"].to_numpy(), reliability[index], settings)
        rows["scores"] += scores.to_dict("records")
        for name, row in standings.conclusions:
            rows[name].append(row)
        samples[f"{measure}/roi{index}"] = _samples(standings, regions[index].subjects, ceilings)
    tables = {"rois": rois, "ceilings": ceiling_table(regions, reliability)}
    tables |= {name: _table(own, _COLUMNS[name].split()) for name, own in rows.items()}
    tables["all_layers"] = all_layers_table(regions, fits, counts)
    tables["depth"] = depth_table(samples, rois, {model.model: model.modules for model in models})
    variance, missing = variance_tables(regions, rois["ranked"], fits, samples, counts, settings)
    tables |= variance
    notes += missing
    if settings.cka and fits:
        tables["cka"] = cka_table(regions, fits, len(brain.design.objects))
        tables["scores"] = _with_cka(tables["scores"], tables["cka"])
        notes += [
            f"{r.name}: has no CKA, which needs responses and not RDMs." for r in regions if not r.patterns
        ]
    return Analysis(tables, samples, fits, fitter.held_out, max(map(len, fitter.test_sets)), notes)


def _samples(standings: Standings, subjects: list[str], ceilings: Ceilings) -> xr.Dataset:
    labels = {name: ("entry", standings.scores[name].to_numpy(object)) for name in ("model", "layer")}
    return xr.Dataset(
        {
            "scores": (("entry", "subject", "sample"), standings.samples),
            "ceiling": ("sample", ceilings.upper_samples),
        },
        {**labels, "subject": subjects},
    )


def _with_cka(scores: pd.DataFrame, cka: pd.DataFrame) -> pd.DataFrame:
    """CKA weighs all units alike, so its mean over subjects joins the unweighted rows."""
    means = cka.groupby(["roi", "model", "layer"], as_index=False)[CKA_COLUMNS].mean()
    return scores.merge(means.assign(measure="unweighted"), how="left")


def _percent(scores: Array, reliability: RoiReliability, settings: RsaSettings) -> Array:
    """r² as a percentage of the reliable variance: the split-half ceiling, or else the upper one squared."""
    half, half_low, _ = reliability.split_half
    reliable = reliability.of_whole if settings.spearman_brown else half
    reliable = reliability.ceilings["unweighted"].bounds[1, 0] ** 2 if np.isnan(reliable) else reliable
    # A share of a variance that may be zero means nothing.
    if reliable <= 0 or half_low <= 0:
        return np.full(len(scores), np.nan)
    return 100 * np.maximum(scores, 0) ** 2 / reliable


def _permutation_p_values(fits: Sequence[LayerFit], n_rois: int) -> dict[str, Array]:
    """Each layers × ROIs, corrected for all the study's layers and ROIs, and uncorrected; NaN if untested."""
    p_values: dict[str, Array] = {}
    for name, tested in fits[0].permuted.items() if fits else ():
        statistics = np.array([[fit.permuted[name][number] for number in tested] for fit in fits])
        for column, p in {
            name: family_p(statistics),
            f"{name}_uncorrected": permutation_p(statistics),
        }.items():
            p_values[column] = np.full((len(fits), n_rois), np.nan)
            p_values[column][:, list(tested)] = p
    return p_values


def _table(rows: list[Row], columns: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys([*columns, *table])))
