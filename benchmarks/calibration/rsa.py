"""Calibration of the RSA tests and intervals, on simulated subjects and objects.

Every simulated brain mixes two layers, A and B, equally on average, so their true scores are equal. Each
subject prefers one of them. An interval's target is the mean score over all the data sets of its design.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from rsatoolbox.util.inference_util import extract_variances, t_tests
from scipy.signal import lfilter
from scipy.spatial.distance import pdist

from benchmarks.calibration.cells import Cell, Measure
from brainlayers.analyses.rsa.compare import best_layers_p, bootstrap_test, steiger_test
from brainlayers.analyses.rsa.stacking import stacked
from brainlayers.core.arrays import Array
from brainlayers.matching.patterns import Patterns, crossnobis_halves, pattern_rdm
from brainlayers.numerics.rdms.distances import condensed, correlation_rdm, layer_rdms
from brainlayers.numerics.rdms.permutation import family_p, permutation_p
from brainlayers.numerics.rdms.scoring import (
    MIN_OBJECTS_FITTED,
    Fold,
    bootstrap_fitted_scores,
    bootstrap_scores,
    whole,
)
from brainlayers.numerics.stats.best_layer import tied_with_best
from brainlayers.numerics.stats.bootstrap import Scores, object_counts
from brainlayers.numerics.stats.significance import ALPHA, holm
from brainlayers.numerics.weighting.ceilings import (
    ceiling_p,
    cross_validated_step_up,
    sampled_ceilings,
    split_half,
)
from brainlayers.numerics.weighting.ridge import ChannelRidge, ObjectSplit, draw_splits, held_out_pairs
from brainlayers.numerics.weighting.weighted import null_orders, permuted_fits, ridge_folds

N_BOOTSTRAP = 200
N_PERMUTATIONS = 99
_LAYER = (8, 3)
_RUNS = 6
_CATEGORY_SHARES = (0.4, 0.3, 0.2, 0.1)


@dataclass(frozen=True)
class Design:
    n_objects: int
    n_subjects: int
    noise: Literal["white", "smooth", "heavy-tailed", "only outlying"] = "white"
    """The last only labels the design of `outlier_trial`, which makes its own noise."""
    clustered: bool = False
    trait: Literal["", "striped", "idiosyncratic", "gaps", "own images"] = ""
    """RDMs of uncentred patterns with a large common part; subjects who differ widely; or missing cells.
    The last only labels the design of `own_images_trial`, which makes its own gaps."""

    def __str__(self) -> str:
        subjects = f"{self.n_subjects} subject{'s' * (self.n_subjects > 1)}"
        parts = [f"{self.n_objects} objects", subjects, f"{self.noise} noise", "clustered" * self.clustered]
        return ", ".join(filter(None, [*parts, self.trait]))


FIXED_DESIGNS = (
    Design(8, 1),
    Design(8, 20, "heavy-tailed"),
    Design(12, 3, "smooth", clustered=True),
    Design(24, 8, "heavy-tailed", clustered=True),
    Design(40, 20, "smooth"),
    Design(64, 1, "heavy-tailed", clustered=True),
    Design(64, 2),
    Design(100, 4, "smooth", clustered=True),
)
CEILING_DESIGNS = (
    Design(8, 1),
    Design(8, 20, "heavy-tailed"),
    Design(12, 3, "smooth", clustered=True),
    Design(24, 8, "heavy-tailed", clustered=True),
    Design(64, 2),
    Design(100, 1, "smooth", clustered=True),
    Design(30, 3, trait="gaps"),
)
WEIGHTED_DESIGNS = (
    Design(8, 4, clustered=True),
    Design(20, 1, "smooth"),
    Design(24, 20, "heavy-tailed", clustered=True),
    Design(48, 2, "heavy-tailed"),
    Design(100, 4, "smooth", clustered=True),
)
CROSSNOBIS_DESIGNS = (Design(8, 1), Design(24, 1, "heavy-tailed", clustered=True), Design(48, 1, "smooth"))
OUTLIER_DESIGNS = (Design(48, 1, "only outlying"),)
# The weighted variance was worked out on designs like those above. These were fixed before they were run.
FRESH_DESIGNS = (
    Design(32, 3, trait="gaps"),
    Design(40, 8, trait="idiosyncratic"),
    Design(56, 1, "heavy-tailed", trait="striped"),
    Design(72, 10, "smooth", clustered=True, trait="striped"),
)
FRESH_OUTLIER_DESIGNS = (Design(28, 1, "only outlying"), Design(80, 1, "only outlying"))


class DataSet:
    """One simulated study. The categories' centres are the same in all, as they are in a population."""

    def __init__(self, design: Design, seed: int) -> None:
        self.design, self.seed = design, seed
        self._rng = np.random.default_rng([design.n_objects, design.n_subjects, seed])
        self.categories = self._rng.choice(len(_CATEGORY_SHARES), design.n_objects, p=_CATEGORY_SHARES)
        self.a, self.b = self.categorical_layer(), self.categorical_layer()
        self.counts = object_counts(design.n_objects, N_BOOTSTRAP, seed)

    def unrelated_layer(self) -> Array:
        """Some objects evoke more than others, which makes a whole row of an RDM large."""
        n = self.design.n_objects
        return self._rng.normal(size=(n, *_LAYER)) * self._rng.lognormal(0, 0.3, (n, 1, 1))

    def outlying(self, n_channels: int, n_positions: int) -> Array:
        """Each channel responds far more to a few objects of its own."""
        shape = (self.design.n_objects, n_channels)
        return self._rng.normal(size=(*shape, n_positions)) * self._rng.lognormal(0, 0.5, (*shape, 1))

    def categorical_layer(self) -> Array:
        centres = np.random.default_rng(0).normal(size=(len(_CATEGORY_SHARES), *_LAYER))
        return self.unrelated_layer() + self.design.clustered * centres[self.categories]

    def blurred_a(self) -> Array:
        """A planted worse model."""
        return self.a + self.unrelated_layer()

    def brain(self, *, signal: float = 1, same_subjects: bool = False) -> Array:
        """subjects × pairs. A lone subject, whom no test generalises beyond, has no preference."""
        rng = np.random.default_rng(1) if same_subjects else self._rng
        trait, n, rdms = self.design.trait, self.design.n_objects, []
        common = 2 * np.random.default_rng(2).normal(size=2 * np.prod(_LAYER)) * (trait == "striped")
        for _ in range(self.design.n_subjects):
            logs = rng.normal(0, 0.3, (2, 1, 1)) + rng.normal(0, 0.3, (2, _LAYER[0], 1))
            gains = np.exp(logs * (self.design.n_subjects > 1) * (3 if trait == "idiosyncratic" else 1))
            patterns = np.hstack([self.a * gains[0], self.b * gains[1]]).reshape(len(self.a), -1)
            patterns = signal * (patterns + common) + self._noise(patterns.shape)
            rdms.append(correlation_rdm(patterns, centre=trait != "striped"))
        if trait == "gaps":
            # All subjects lack the same quarter of the objects, and the same third of the other cells.
            kept = condensed(np.outer(*[np.arange(n) >= n // 4] * 2))
            return np.where(kept & (np.random.default_rng(3).random(len(kept)) > 1 / 3), rdms, np.nan)
        return np.array(rdms)

    def repeats(self, signal: float) -> Array:
        """runs × objects × units, of one subject."""
        patterns = np.hstack([self.a, self.b]).reshape(len(self.a), -1)
        return np.array([signal * patterns + self._noise(patterns.shape) for _ in range(_RUNS)])

    def _noise(self, shape: tuple[int, ...]) -> Array:
        if self.design.noise == "heavy-tailed":
            return self._rng.standard_t(3, shape) * self._rng.lognormal(0, 0.5, (shape[0], 1))
        noise = self._rng.normal(size=shape)
        if self.design.noise == "smooth":
            # Alike in neighbouring units, and drifting along each subject's own order of presentation.
            for axis in (0, 1):
                noise = lfilter([0.8], [1, -0.6], noise, axis=axis)
            return self._rng.permutation(noise)
        return noise


@dataclass(frozen=True)
class Outcome:
    test: str
    measure: Measure
    method: str = "default"


Trial = Iterator[tuple[Outcome, Any]]
"""A p-value for a test, or an estimate and its interval's ends for coverage."""


def fixed_trial(data: DataSet) -> Trial:
    brain, objects = data.brain(), np.arange(data.design.n_objects)
    layers = [data.a, data.b, data.blurred_a(), data.blurred_a()]
    folds = [whole(layer_rdms([layer], objects).unweighted, brain) for layer in layers]
    scores = bootstrap_scores(folds, data.counts)
    first, second = np.array([0, 0]), np.array([1, 2])
    p_values = {
        "default": bootstrap_test(scores)(first, second),
        "paper": steiger_test(scores.mean, folds)(first, second),
    }
    if len(brain) > 1:
        p_values["rsatoolbox"] = _rsatoolbox_p(scores)[first, second]
    for method, (null, planted) in p_values.items():
        yield Outcome("Two fixed models differ", "false positives", method), null
        yield Outcome("Two fixed models differ", "power", method), planted
    yield Outcome("Interval of an unweighted score", "coverage"), _estimate(scores, 0)
    yield from _choice_of_best(scores, "unweighted")


def ceiling_trial(data: DataSet) -> Trial:
    test = "The ceiling is above zero"
    for outcome, signal in [(Outcome(test, "false positives"), 0), (Outcome(test, "power"), 1)]:
        rdms, *repeats = (data.brain(signal=signal, same_subjects=True) for _ in range(3))
        halves = np.array(repeats)
        yield outcome, ceiling_p(rdms, halves, N_PERMUTATIONS, data.seed)
    lower, upper = sampled_ceilings(rdms, halves, [np.arange(rdms.shape[1])], data.counts).bounds
    yield Outcome("Interval of the lower ceiling", "coverage"), lower
    yield Outcome("Interval of the upper ceiling", "coverage"), upper
    yield Outcome("Interval of the split-half ceiling", "coverage"), split_half(halves, data.counts)


def crossnobis_trial(data: DataSet) -> Trial:
    """One subject's normalised distances, with the fewest runs that give halves."""
    n, test = data.design.n_objects, "The ceiling of crossnobis distances is above zero"
    for outcome, signal in [(Outcome(test, "false positives"), 0), (Outcome(test, "power"), 0.5)]:
        repeats = data.repeats(signal)
        pool = (Patterns(repeats.mean(axis=0), np.arange(n), repeats, "multivariate"),)
        rdms, halves = pattern_rdm(pool, n)[None], crossnobis_halves([pool], n, "", [])
        assert halves is not None
        yield outcome, ceiling_p(rdms, halves, N_PERMUTATIONS, data.seed)
    assert halves is not None
    step_up = cross_validated_step_up(rdms, halves)
    lower, upper = sampled_ceilings(rdms, halves, [np.arange(rdms.shape[1])], data.counts, step_up).bounds
    yield Outcome("Interval of the lower crossnobis ceiling", "coverage"), lower
    yield Outcome("Interval of the upper crossnobis ceiling", "coverage"), upper
    yield from _crossnobis_scores(data, rdms)


def _crossnobis_scores(data: DataSet, rdms: Array) -> Trial:
    """`fit_rsa` takes a layer's correlation RDM. A Euclidean one shares the brain's outlying rows."""
    units = data.a.reshape(len(data.a), -1)
    scores = bootstrap_scores([whole(correlation_rdm(units), rdms), whole(pdist(units), rdms)], data.counts)
    for index, method in enumerate(["default", "a Euclidean model RDM"]):
        yield (
            Outcome("Interval of a score against crossnobis distances", "coverage", method),
            _estimate(scores, index),
        )


class _Tripled(Scores):
    """A fixed factor on the variance of resampled predictions, to compare the derived variance with."""

    @cached_property
    def variance(self) -> Array:
        return 3 * super().variance


def weighted_trial(data: DataSet) -> Trial:
    n, brain = data.design.n_objects, data.brain()
    splits = draw_splits(n, n_folds=5, n_repeats=5, seed=data.seed)
    layers = [data.a, data.b, data.categorical_layer(), data.unrelated_layer()]
    ridges = [_ridge(layer, splits) for layer in layers]
    yield from _permutation_tests(data, ridges, brain)
    if n < MIN_OBJECTS_FITTED:
        return
    folds = [ridge_folds(ridge, splits, [brain], keep_inner=True)[0] for ridge in ridges]
    scores = bootstrap_fitted_scores(folds, data.counts)
    for method, own in _both_variances(scores, folds, data.counts).items():
        null, planted = bootstrap_test(own)(np.array([0, 0]), np.array([1, 3]))
        yield Outcome("Two reweighted models differ", "false positives", method), null
        yield Outcome("Two reweighted models differ", "power", method), planted
        yield Outcome("Interval of a weighted score", "coverage", method), _estimate(own, 0)
        yield Outcome("Interval of an unrelated weighted score", "coverage", method), _estimate(own, 3)
    yield from _choice_of_best(scores, "weighted")
    together = bootstrap_fitted_scores([stacked(folds, brain)], data.counts)
    yield Outcome("Interval of the fit from all layers", "coverage"), _estimate(together, 0)
    if len(brain) > 1:
        lower, upper = sampled_ceilings(
            data.brain(same_subjects=True), None, held_out_pairs(splits), data.counts
        ).bounds
        yield Outcome("Interval of the lower weighted ceiling", "coverage"), lower
        yield Outcome("Interval of the upper weighted ceiling", "coverage"), upper


def outlier_trial(data: DataSet) -> Trial:
    """The hardest null for reweighted models: unrelated RDMs, each ruled by a few outlying objects."""
    n = data.design.n_objects
    brain = np.array([pdist(data.outlying(1, 100)[:, 0])])
    splits = draw_splits(n, n_folds=5, n_repeats=5, seed=data.seed)
    folds = [ridge_folds(_ridge(data.outlying(16, 30), splits), splits, [brain])[0] for _ in "ab"]
    for method, own in _both_variances(
        bootstrap_fitted_scores(folds, data.counts), folds, data.counts
    ).items():
        p = bootstrap_test(own)(*np.triu_indices(2, 1))[0]
        yield Outcome("Two reweighted models differ", "false positives", method), p
        yield Outcome("Interval of an unrelated weighted score", "coverage", method), _estimate(own, 0)


def _ridge(layer: Array, splits: list[ObjectSplit]) -> ChannelRidge:
    rdms = layer_rdms([layer], np.arange(len(layer)))
    return ChannelRidge(rdms.channels, splits, rdms.plain)


def _both_variances(scores: Scores, folds: list[list[Fold]], counts: Array) -> dict[str, Scores]:
    plain = bootstrap_scores(folds, counts)
    tripled = _Tripled(plain.by_subject, plain.resampled, plain.n_objects, scores.min_objects)
    return {"default": scores, "the plain variance tripled": tripled}


def _permutation_tests(data: DataSet, ridges: list[ChannelRidge], brain: Array) -> Trial:
    tests = {"p": "A reweighted model fits", "p_within_category": "A reweighted model fits within categories"}
    a, _, categorical, unrelated = ridges
    for name, orders in null_orders(
        data.design.n_objects, data.categories, N_PERMUTATIONS, data.seed
    ).items():
        null = categorical if name == "p_within_category" else unrelated
        nulls = permuted_fits(null, [brain, data.brain(signal=0), data.brain(signal=0)], orders)
        yield Outcome(tests[name], "false positives"), permutation_p(nulls)[0]
        yield Outcome(f"{tests[name]}, in any of three ROIs", "false positives"), family_p(nulls).min()
        yield Outcome(tests[name], "power"), permutation_p(permuted_fits(a, [brain], orders))[0]


def _choice_of_best(scores: Scores, kind: str) -> Trial:
    """Layers 0 and 1 are equally good, and the others worse."""
    test = bootstrap_test(scores)
    tied = tied_with_best(scores.mean, holm(test(*np.triu_indices(len(scores.mean), 1))))
    kept = {scores.mean.argmax(), *tied}
    yield Outcome(f"A truly best {kind} layer is ruled out", "false positives"), float({0, 1} <= kept)
    p = best_layers_p(scores.mean, test, np.array([0, 2, 3]), np.array([1]))
    yield Outcome(f"Two models differ at their best {kind} layers", "false positives"), p


def _estimate(scores: Scores, index: int) -> Array:
    return np.array([scores.mean[index], *scores.interval()[index]])


def _rsatoolbox_p(scores: Scores) -> Array:
    """rsatoolbox's variance correction and t-test, on our samples of objects: its own take too long."""
    _, n_subjects, n_samples = scores.resampled.shape
    drawn = np.random.default_rng(0).multinomial(n_subjects, [1 / n_subjects] * n_subjects, n_samples).T
    both = np.sum(scores.resampled * drawn, axis=1) / n_subjects
    samples = [both, scores.by_subject @ drawn / n_subjects, scores.resampled.mean(axis=1)]
    covariances = np.array([np.cov(sample) for sample in samples])
    _, variances, _ = extract_variances(covariances, False, n_rdm=n_subjects, n_pattern=scores.n_objects)
    return t_tests(scores.mean[None], variances, dof=min(n_subjects, scores.n_objects) - 1)


def design_cells(trial: Callable[[DataSet], Trial], design: Design, n_sets: int) -> list[Cell]:
    results = defaultdict(list)
    for seed in range(n_sets):
        for outcome, result in trial(DataSet(design, seed)):
            results[outcome].append(result)
    return [
        Cell(
            outcome.test,
            str(design),
            outcome.measure,
            _hits(outcome, np.array(values)),
            len(values),
            outcome.method,
        )
        for outcome, values in results.items()
    ]


def _hits(outcome: Outcome, values: Array) -> int:
    if outcome.measure != "coverage":
        return int(np.sum(values <= ALPHA))
    estimate, low, high = values.T
    return int(np.sum((low <= estimate.mean()) & (estimate.mean() <= high)))


def cells(n_sets: int = 400) -> list[Cell]:
    plan = {
        fixed_trial: FIXED_DESIGNS,
        ceiling_trial: CEILING_DESIGNS,
        crossnobis_trial: CROSSNOBIS_DESIGNS,
        weighted_trial: WEIGHTED_DESIGNS + FRESH_DESIGNS,
        outlier_trial: OUTLIER_DESIGNS + FRESH_OUTLIER_DESIGNS,
    }
    return [cell for trial in plan for design in plan[trial] for cell in design_cells(trial, design, n_sets)]
