"""Scoring and comparing all layers in one ROI by one measure, as a job that a worker can run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from brainlayers.analyses.rsa.compare import best_layers_p, bootstrap_test, steiger_test
from brainlayers.core.arrays import Array
from brainlayers.core.trees import Row
from brainlayers.matching.layer_fits import BOOTSTRAP_OF
from brainlayers.matching.settings import RsaSettings
from brainlayers.numerics.rdms.scoring import Fold, kendall_tau
from brainlayers.numerics.stats.best_layer import PairTest, choose_layer
from brainlayers.numerics.stats.bootstrap import Scores
from brainlayers.numerics.stats.significance import holm


@dataclass(frozen=True)
class Contest:
    roi: str
    measure: str
    entries: list[tuple[str, str]]
    """Each layer's model and name."""
    folds: list[list[Fold]]
    """For each of `entries`."""
    ranked: bool
    """Whether the ROI is reliable enough to compare layers in."""


@dataclass(frozen=True)
class Standings:
    scores: pd.DataFrame
    conclusions: list[tuple[str, Row]]
    """Rows of the tables that rank, each with its table's name."""
    samples: Array
    """entries × subjects × (1 + samples of objects), with the data first."""


def rank(contest: Contest, counts: Array, settings: RsaSettings) -> Standings:
    scores = BOOTSTRAP_OF[contest.measure](contest.folds, counts)
    models, layers = np.array(contest.entries, object).T
    low, high = scores.interval().clip(-1, 1).T
    place = {"roi": contest.roi, "measure": contest.measure}
    table = pd.DataFrame(
        place | {"model": models, "score": scores.mean, "low": low, "high": high, "layer": layers}
    )
    paper_test = steiger_test(scores.mean, contest.folds) if settings.comparison == "steiger" else None
    conclusions = _conclusions(table, scores, paper_test) if contest.ranked else ()
    found = [(name, place | row) for name, row in conclusions]
    if settings.kendall_tau:
        table["kendall_tau"] = [kendall_tau(folds) for folds in contest.folds]
    return Standings(table, found, scores.samples.astype(np.float32))


def _conclusions(
    table: pd.DataFrame, scores: Scores, paper_test: PairTest | None
) -> Iterator[tuple[str, Row]]:
    models = {model: np.flatnonzero(table["model"] == model) for model in table["model"]}
    for model, layers in models.items():
        best, choice, pairs = choose_layer(scores, layers, table["layer"].to_numpy()[layers], paper_test)
        yield from (("layer_comparisons", pair | {"model": model}) for pair in pairs)
        yield "best", table.drop(columns="layer").iloc[layers[best]].to_dict() | choice
    test, rivals = paper_test or bootstrap_test(scores), list(combinations(models, 2))
    raw = np.array([best_layers_p(scores.mean, test, models[a], models[b]) for a, b in rivals])
    for (a, b), p, uncorrected in zip(rivals, raw if paper_test else holm(raw), raw, strict=True):
        difference = scores.mean[models[a]].max() - scores.mean[models[b]].max()
        row = {"first": a, "second": b, "difference": difference}
        yield "model_comparisons", row | {"p": p, "p_uncorrected": uncorrected}
