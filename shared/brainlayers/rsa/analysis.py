"""From a study's brain data and layers to tidy tables of ceilings, scores and comparisons."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.progress import progress
from brainlayers.networks.layer_store import LayerStore
from brainlayers.rsa.brain import Brain, Region
from brainlayers.rsa.ceilings import ceiling_p, noise_ceilings, sampled_ceilings, spearman_brown, split_half
from brainlayers.rsa.compare import best_layers_p, bootstrap_test, steiger_test, tied_with_best
from brainlayers.rsa.layer_fits import Fitter, LayerFit, usable_fits
from brainlayers.rsa.permutation import family_p, permutation_p
from brainlayers.rsa.scoring import Fold, bootstrap_fitted_scores, bootstrap_scores, kendall_tau, whole
from brainlayers.rsa.settings import RsaSettings
from brainlayers.stats.bootstrap import object_counts
from brainlayers.stats.corrections import holm
from brainlayers.stats.significance import ALPHA

Row = dict[str, Any]
_BOUNDS = [f"{bound}{end}" for bound in ("lower", "upper") for end in ("", "_low", "_high")]
_COLUMNS = {
    "scores": "roi model layer measure score low high above_ceiling percent_explained p p_within_category",
    "best": "roi model measure best_layer score low high tied_layers",
    "layer_comparisons": "roi model measure first second difference p p_uncorrected",
    "model_comparisons": "roi measure first second difference p p_uncorrected",
}


@dataclass(frozen=True)
class Analysis:
    tables: dict[str, pd.DataFrame]
    """`rois`, `ceilings`, `scores`, `best`, `layer_comparisons` and `model_comparisons`; see docs/rsa.md."""
    samples: dict[str, xr.Dataset]
    """Scores and upper ceilings on the data and the bootstrap samples, by `<measure>/roi<number>`."""
    fits: list[LayerFit]
    held_out: str
    """What the weighted fit was tested on: `objects` or `images`."""
    n_folds: int
    """The weighted fit's test sets of objects, over all repeats."""
    notes: list[str]


def analyse(brain: Brain, models: Sequence[LayerStore], settings: RsaSettings) -> Analysis:
    fitter = Fitter(brain, settings)
    fits, notes = usable_fits(fitter.fit_models(models))
    counts = object_counts(len(brain.design.objects), settings.bootstraps, settings.seed)
    rois = _judge_rois(brain.regions, counts, settings)
    p_values = _permutation_p_values(fits)
    rows: dict[str, list[Row]] = {name: [] for name in ["ceilings", *_COLUMNS]}
    samples = {}
    for index, region in enumerate(progress(brain.regions, "Comparing layers")):
        roi = rois.iloc[index]
        measures = {
            "unweighted": ([np.arange(region.rdms.shape[1])], [whole(fit.rdm, region.rdms) for fit in fits]),
            "weighted": (fitter.test_sets, [fit.folds[index] for fit in fits if fit.folds]),
        }
        for measure, (test_sets, folds) in measures.items():
            sampled = sampled_ceilings(region.rdms, region.halves, test_sets, counts)
            ceilings = dict(zip(_BOUNDS, sampled.bounds.flat, strict=True))
            rows["ceilings"].append({"roi": region.name, "measure": measure, **ceilings})
            if not folds:
                continue
            ranking = _Ranking(region.name, measure, fits, folds, counts, settings)
            samples[f"{measure}/roi{index}"] = ranking.samples(region.subjects, sampled.upper_samples)
            if measure == "weighted":
                extra = {name: p[:, index] for name, p in p_values.items()}
            else:
                extra = {"percent_explained": _percent(ranking.scores, roi, ceilings["upper"], settings)}
            rows["scores"] += ranking.score_rows(ceilings["upper"] if roi["ranked"] else np.nan, extra)
            if roi["ranked"]:
                for name, row in ranking.conclusions():
                    rows[name].append(row)
    tables = {name: _table(own, _COLUMNS.get(name, "").split()) for name, own in rows.items()}
    return Analysis({"rois": rois, **tables}, samples, fits, fitter.held_out, len(fitter.test_sets), notes)


def _judge_rois(regions: Sequence[Region], counts: Array, settings: RsaSettings) -> pd.DataFrame:
    """The data's verdict. An ROI that has no ceiling is ranked, and the report says so."""
    halves = [split_half(region.halves, counts) for region in regions]
    rois = pd.DataFrame(halves, columns=["split_half", "split_half_low", "split_half_high"])
    rois.insert(0, "roi", [region.name for region in regions])
    rois.insert(1, "subjects", [len(region.rdms) for region in regions])
    rois["p_ceiling"] = holm(
        [ceiling_p(r.rdms, r.halves, settings.permutations, settings.seed) for r in regions]
    )
    lower = np.array(
        [noise_ceilings(r.rdms, r.halves, [np.arange(r.rdms.shape[1])], counts)[0, 0] for r in regions]
    )
    rois["ranked"] = ~((rois["p_ceiling"] > ALPHA) | (lower <= 0))
    return rois


def _percent(scores: Array, roi: pd.Series, upper: float, settings: RsaSettings) -> Array:
    """r² as a percentage of the reliable variance: the split-half ceiling, or else the upper one squared."""
    reliable = spearman_brown(roi["split_half"]) if settings.spearman_brown else roi["split_half"]
    reliable = upper**2 if np.isnan(reliable) else reliable
    # A share of a variance that may be zero means nothing.
    if not roi["ranked"] or reliable <= 0 or roi["split_half_low"] <= 0:
        return np.full(len(scores), np.nan)
    return 100 * np.maximum(scores, 0) ** 2 / reliable


def _permutation_p_values(fits: Sequence[LayerFit]) -> dict[str, Array]:
    """Each layers × ROIs, corrected for all the study's layers and ROIs, and uncorrected."""
    p_values: dict[str, Array] = {}
    for name in fits[0].permuted if fits else ():
        statistics = np.stack([fit.permuted[name] for fit in fits])
        p_values |= {name: family_p(statistics), f"{name}_uncorrected": permutation_p(statistics)}
    return p_values


def _table(rows: list[Row], columns: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    return table.reindex(columns=list(dict.fromkeys([*columns, *table])))


class _Ranking:
    """All layers' scores of one measure in one ROI, and the comparisons between them."""

    def __init__(
        self,
        roi: str,
        measure: str,
        fits: Sequence[LayerFit],
        folds: list[list[Fold]],
        counts: Array,
        settings: RsaSettings,
    ) -> None:
        self._place = {"roi": roi, "measure": measure}
        self._folds, self._settings = folds, settings
        self._models = np.array([fit.model for fit in fits], object)
        self._layers = np.array([fit.layer for fit in fits], object)
        resampled = (bootstrap_fitted_scores if measure == "weighted" else bootstrap_scores)(folds, counts)
        self.scores, self._intervals = resampled.mean, resampled.interval().clip(-1, 1)
        self._resampled = resampled
        paper = settings.comparison == "steiger"
        self._test = steiger_test(self.scores, folds) if paper else bootstrap_test(resampled)
        self._correct = np.asarray if paper else holm
        self._test_here = bootstrap_test(resampled.of_these_subjects())

    def samples(self, subjects: list[str], ceiling: Array) -> xr.Dataset:
        scores = np.dstack([self._resampled.by_subject, self._resampled.resampled]).astype(np.float32)
        return xr.Dataset(
            {"scores": (("entry", "subject", "sample"), scores), "ceiling": ("sample", ceiling)},
            {"model": ("entry", self._models), "layer": ("entry", self._layers), "subject": subjects},
        )

    def score_rows(self, upper_ceiling: float, extra: dict[str, Array]) -> list[Row]:
        if self._settings.kendall_tau:
            extra = extra | {"kendall_tau": np.array([kendall_tau(folds) for folds in self._folds])}
        return [
            self._score(i)
            | {"layer": layer, "above_ceiling": self.scores[i] > upper_ceiling}
            | {name: values[i] for name, values in extra.items()}
            for i, layer in enumerate(self._layers)
        ]

    def conclusions(self) -> Iterator[tuple[str, Row]]:
        """Rows of the tables that rank, each with its table's name."""
        models = {model: np.flatnonzero(self._models == model) for model in self._models}
        for model, layers in models.items():
            yield from self._within_model(model, layers)
        pairs = list(combinations(models, 2))
        raw = np.array([best_layers_p(self.scores, self._test, models[a], models[b]) for a, b in pairs])
        for (a, b), p, corrected in zip(pairs, raw, self._correct(raw), strict=True):
            difference = self.scores[models[a]].max() - self.scores[models[b]].max()
            yield "model_comparisons", self._comparison(a, b, difference, corrected, p)

    def _within_model(self, model: str, layers: Array) -> Iterator[tuple[str, Row]]:
        first, second = layers[np.array(np.triu_indices(len(layers), 1))]
        raw = self._test(first, second)
        corrected = self._correct(raw)
        here = holm(self._test_here(first, second))
        for a, b, p_here, *p in zip(first, second, here, corrected, raw, strict=True):
            row = self._comparison(self._layers[a], self._layers[b], self.scores[a] - self.scores[b], *p)
            yield "layer_comparisons", row | {"model": model, "p_these_subjects": p_here}
        best = layers[self.scores[layers].argmax()]
        tied = self._layers[layers[tied_with_best(self.scores[layers], corrected)]]
        yield "best", self._score(best) | {"best_layer": self._layers[best], "tied_layers": ", ".join(tied)}

    def _score(self, index: int) -> Row:
        low, high = self._intervals[index]
        return self._place | {
            "model": self._models[index],
            "score": self.scores[index],
            "low": low,
            "high": high,
        }

    def _comparison(self, first: str, second: str, difference: float, p: float, uncorrected: float) -> Row:
        names = {"first": first, "second": second}
        return self._place | names | {"difference": difference, "p": p, "p_uncorrected": uncorrected}
