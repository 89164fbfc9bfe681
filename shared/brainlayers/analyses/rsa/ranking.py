"""Scoring and comparing all layers in one ROI by one measure, as a job that a worker can run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from brainlayers.analyses.rsa.compare import best_layers_p, bootstrap_test, steiger_test
from brainlayers.core.arrays import Array
from brainlayers.core.trees import Row
from brainlayers.matching.settings import RsaSettings
from brainlayers.numerics.rdms.scoring import Fold, bootstrap_fitted_scores, bootstrap_scores, kendall_tau
from brainlayers.numerics.stats.corrections import holm
from brainlayers.numerics.stats.pairs import all_pairs, tied_with_best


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
    ranking = _Ranking(contest, counts, settings)
    scores = pd.DataFrame(ranking.score_rows())
    if settings.kendall_tau:
        scores["kendall_tau"] = [kendall_tau(folds) for folds in contest.folds]
    return Standings(scores, list(ranking.conclusions()) if contest.ranked else [], ranking.samples)


class _Ranking:
    """All layers' scores of one measure in one ROI, and the comparisons between them."""

    def __init__(self, contest: Contest, counts: Array, settings: RsaSettings) -> None:
        self._place = {"roi": contest.roi, "measure": contest.measure}
        self._models, self._layers = np.array(contest.entries, object).T
        folds, fitted = contest.folds, contest.measure == "weighted"
        resampled = (bootstrap_fitted_scores if fitted else bootstrap_scores)(folds, counts)
        self.scores, self._intervals = resampled.mean, resampled.interval().clip(-1, 1)
        self.samples = np.dstack([resampled.by_subject, resampled.resampled]).astype(np.float32)
        paper = settings.comparison == "steiger"
        self._test = steiger_test(self.scores, folds) if paper else bootstrap_test(resampled)
        self._correct = np.asarray if paper else holm
        self._test_here = bootstrap_test(resampled.of_these_subjects())

    def score_rows(self) -> list[Row]:
        return [self._score(i) | {"layer": layer} for i, layer in enumerate(self._layers)]

    def conclusions(self) -> Iterator[tuple[str, Row]]:
        models = {model: np.flatnonzero(self._models == model) for model in self._models}
        for model, layers in models.items():
            yield from self._within_model(model, layers)
        pairs = list(combinations(models, 2))
        raw = np.array([best_layers_p(self.scores, self._test, models[a], models[b]) for a, b in pairs])
        for (a, b), p, corrected in zip(pairs, raw, self._correct(raw), strict=True):
            difference = self.scores[models[a]].max() - self.scores[models[b]].max()
            yield "model_comparisons", self._comparison(a, b, difference, corrected, p)

    def _within_model(self, model: str, layers: Array) -> Iterator[tuple[str, Row]]:
        first, second = all_pairs(layers)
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
