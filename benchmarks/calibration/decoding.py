"""Calibration of the decoding tests and intervals, on simulated trials put through the real decoder.

Groups are drawn at random from a large pool of decoded subjects, whose mean is the truth for intervals.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from mne.stats import permutation_cluster_1samp_test

from benchmarks.calibration import decoding_images
from benchmarks.calibration import decoding_subjects as simulated
from benchmarks.calibration.cells import Cell
from benchmarks.calibration.decoding_subjects import BATCH, N_FOLDS, N_SENSORS, N_TRIALS, TIMES, Design
from brainlayers.core.arrays import Array
from brainlayers.numerics.courses.dynamics import distant_scores, linear_and_categorical
from brainlayers.numerics.courses.estimates import Estimate, Sample, describe_curve, describe_matrices
from brainlayers.numerics.courses.permutation import label_orders, max_over_time, permuted_scores
from brainlayers.numerics.decoder.folds import label_codes, persists, stratified_splits
from brainlayers.numerics.decoder.generalization import Decoders
from brainlayers.numerics.decoder.solvers import sigmoid
from brainlayers.numerics.decoder.targets import to_target
from brainlayers.numerics.stats.clusters import cluster_masses, cluster_test, less_skew_bias, sign_flips
from brainlayers.numerics.stats.latency import order_p, sample_spacing
from brainlayers.numerics.stats.significance import ALPHA, MIN_SUBJECTS, joint_p

SMOOTH = Design("smooth noise", (1, 5, 20))
BLOCKED = Design("slow drift, labels in blocks", (1, 6, 20), streak=8)
DESIGNS = [
    SMOOTH,
    Design("heavy tails, classes 1:4", (1, 3, 12), heavy_tails=True, share=0.2),
    BLOCKED,
    Design("slow drift, blocks within 4 runs", (2, 12), streak=5, n_runs=4),
    Design("amounts, subjects that differ", (6, 12), amounts=True, varied=True),
]
N_PERMUTATIONS, N_DRAWS = 200, 1000

GROUP_TEST = "A group decodes a feature at some time"
SUBJECT_TEST = "A subject decodes a feature at some time"
INTERVALS = {
    "peak_ms": "Time of the decoding peak",
    "onset_ms": "Onset of decoding",
    "peak_score": "Peak decoding score",
    "baseline_score": "Pre-stimulus decoding score",
}
# The latency, the feature that is compared with `early`, and what a significant difference then counts as.
ORDERS = [
    ("peak", "weak", "false positives"),
    ("peak", "late", "power"),
    ("onset", "twin", "false positives"),
    ("onset", "late", "power"),
]

# One data set's test, measure, method and hit. The hit is None where the pipeline gives no answer.
Outcome = tuple[str, Any, str, Any]


def cells(n_sets: int = 400) -> list[Cell]:
    found = [cell for design in DESIGNS for cell in group_cells(design, n_sets) + label_cells(design, n_sets)]
    found += paper_fold_cells(n_sets) + matrix_cells(n_sets) + regression_cells(n_sets)
    return found + large_pool_cells(n_sets) + decoding_images.cells(n_sets)


def group_cells(design: Design, n_sets: int) -> list[Cell]:
    rng = np.random.default_rng(1)
    planted = simulated.decoded_subjects(design, simulated.PLANTED, max(n_sets, BATCH), rng)
    # A small pool's mean would be far enough from chance to count as an effect.
    null = simulated.decoded_subjects(design, ["none"], 5 * n_sets, rng)["none"]
    truth = describe_curve(Sample.of(planted["early"]), TIMES, N_DRAWS, [0])
    stretches = design.streak > 1 and design.n_runs == 1

    def outcomes(n: int, seed: int) -> Iterator[Outcome]:
        chosen = rng.integers(len(planted["early"]), size=n) if n > 1 else [seed]
        samples = {
            name: Sample.of([subjects[i] for i in chosen], stretches) for name, subjects in planted.items()
        }
        if n >= MIN_SUBJECTS:
            nulls = [Sample.of(_pick(null, n, rng)).strata[0] for _ in range(3)]
            yield from _cluster_outcomes(samples["weak"].strata[0], samples["early"].strata[0], nulls, seed)
        flat = describe_curve(Sample.of(_pick(null, n, rng), stretches), TIMES, N_DRAWS, [seed])
        yield (
            "Peak decoding score, with nothing to decode",
            "coverage",
            "default",
            _covers(flat["peak_score"], 0),
        )
        yield from _latency_outcomes(samples, truth, seed)

    return _tally(design, design.group_sizes, n_sets, outcomes)


def label_cells(design: Design, n_sets: int) -> list[Cell]:
    """The test of a study with too few subjects for the cluster test."""
    rng = np.random.default_rng(2)

    def permuted(name: str) -> Array:
        (target,) = simulated.draw_targets(design, [name], rng)
        orders = label_orders(design.runs, persists(target), 100, rng)
        data = simulated.draw_data(design, [target], 1, rng)
        return permuted_scores(data, [(label_codes(target), orders)])[0]

    def outcomes(n: int, _seed: int) -> Iterator[Outcome]:
        for name, measure in (("none", "false positives"), ("early", "power")):
            p = max_over_time([permuted(name) for _ in range(n)]).p
            yield SUBJECT_TEST, measure, "default", p.min() <= ALPHA

    return _tally(design, [n for n in design.group_sizes if n < MIN_SUBJECTS], n_sets, outcomes)


def large_pool_cells(n_sets: int) -> list[Cell]:
    """The most skewed design again. Groups from a small pool share its error, which blurs their rate."""
    design, rng = replace(DESIGNS[-1], name="amounts, from a larger pool"), np.random.default_rng(123)
    pool = Sample.of(simulated.decoded_subjects(design, ["none"], 24 * n_sets, rng)["none"]).strata[0]

    def outcomes(n: int, seed: int) -> Iterator[Outcome]:
        yield GROUP_TEST, "false positives", "default", _rejects(rng.choice(pool, n, replace=False), seed)

    return _tally(design, [12], 10 * n_sets, outcomes)


def paper_fold_cells(n_sets: int) -> list[Cell]:
    rng = np.random.default_rng(3)
    pool = simulated.decoded_subjects(BLOCKED, ["none"], n_sets, rng, paper=True)["none"]

    def outcomes(n: int, seed: int) -> Iterator[Outcome]:
        p = cluster_test(Sample.of(_pick(pool, n, rng)).strata[0], N_PERMUTATIONS, seed)
        yield GROUP_TEST, "false positives", "paper", p.min() <= ALPHA

    return _tally(BLOCKED, [6, 20], n_sets, outcomes)


def matrix_cells(n_sets: int) -> list[Cell]:
    rng = np.random.default_rng(4)
    pool = [simulated.generalization(rng) for _ in range(3 * n_sets)]
    matrices = {code: np.stack([subject[code] for subject in pool]) for code in pool[0]}
    truth = {code: matrices[code].mean(axis=0) for code in ("lasting", "moving")}

    def outcomes(n: int, seed: int) -> Iterator[Outcome]:
        group = {code: each[rng.integers(len(each), size=n)] for code, each in matrices.items()}
        yield "A group's decoders generalize", "false positives", "default", _rejects(group["none"], seed)
        for code, matrix in truth.items():
            decodable = cluster_test(group[code].diagonal(axis1=1, axis2=2), N_PERMUTATIONS, seed) <= ALPHA
            across, within = distant_scores(matrix, decodable)
            found = describe_matrices(group[code], decodable, N_DRAWS, [seed])
            yield f"Squareness of a {code} code", "coverage", "default", _covers(found, across / within)

    return _tally(SMOOTH, [6, 12], n_sets, outcomes)


def regression_cells(n_sets: int) -> list[Cell]:
    """A code that is purely linear in the evidence, and one that is purely categorical."""
    rng = np.random.default_rng(6)
    pool: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for _ in range(10 * n_sets // BATCH):
        evidence = rng.permutation(np.linspace(-1, 1, 8).repeat(N_TRIALS // 8))
        category = to_target(pd.Series(evidence > 0, name="category"))
        split = stratified_splits([category], N_FOLDS)["category"]
        for code, values in (("linear", evidence), ("categorical", category.values)):
            data = simulated.draw_noise(SMOOTH, BATCH, rng)
            data[:, 0] += 2 * simulated.standard(values)[:, None, None] * simulated.bump(0.07)
            decoders = Decoders(data.reshape(N_TRIALS, N_SENSORS, -1), {"c": category.values}, split.folds)
            log_odds = decoders.predictions("c")
            for method, predictions in (("default", log_odds), ("paper", sigmoid(log_odds))):
                fit = linear_and_categorical(predictions, evidence, category.values, split.fold_of)
                pool[code, method] += np.split(fit, BATCH, axis=1)

    def outcomes(n: int, seed: int) -> Iterator[Outcome]:
        flips = sign_flips(n, N_PERMUTATIONS, seed)
        for (code, method), subjects in pool.items():
            fits = np.stack(_pick(subjects, n, rng), axis=1)
            p_values = joint_p([cluster_masses(effects, flips) for effects in fits])
            for term, p in zip(("linear", "categorical"), p_values, strict=True):
                measure = "power" if term == code else "false positives"
                yield f"A code is {term}", measure, method, p.min() <= ALPHA

    # With two designs to pool, telling 5% from 6% takes thousands of data sets.
    return _tally(SMOOTH, [6, 12], 5 * n_sets, outcomes)


def _cluster_outcomes(weak: Array, strong: Array, nulls: list[Array], seed: int) -> Iterator[Outcome]:
    yield GROUP_TEST, "false positives", "default", _rejects(nulls[0], seed)
    yield GROUP_TEST, "power", "default", _rejects(weak, seed)
    # Without the allowance for skew, `cluster_test` is MNE's test.
    yield (
        GROUP_TEST,
        "false positives",
        "MNE's method",
        cluster_test(nulls[0], N_PERMUTATIONS, seed).min() <= ALPHA,
    )
    if len(weak) <= 12:  # MNE takes too long on more.
        peer = permutation_cluster_1samp_test(
            weak, n_permutations=N_PERMUTATIONS, tail=1, rng=seed, verbose="error"
        )
        yield GROUP_TEST, "power", "MNE", np.any(peer[2] <= ALPHA)
    flips = sign_flips(len(strong), N_PERMUTATIONS, seed)
    p_values = joint_p([cluster_masses(less_skew_bias(effects), flips) for effects in (strong, *nulls)])
    yield (
        "A group decodes any of several features",
        "false positives",
        "default",
        np.min(p_values[1:]) <= ALPHA,
    )


def _latency_outcomes(samples: dict[str, Sample], truth: dict[str, Estimate], seed: int) -> Iterator[Outcome]:
    found = {
        name: describe_curve(sample, TIMES, N_DRAWS, [seed, number * sample.of_folds])
        for number, (name, sample) in enumerate(samples.items())
    }
    for key, title in INTERVALS.items():
        yield title, "coverage", "default", _covers(found["early"][key], truth[key].value)
    for latency, other, measure in ORDERS:
        first, second = (found[name][f"{latency}_ms"].draws for name in ("early", other))
        p = 1.0 if first is None or second is None else order_p(first, second, 1000 * sample_spacing(TIMES))
        yield f"One feature's {latency} comes before another's", measure, "default", p <= ALPHA


def _rejects(effects: Array, seed: int = 0) -> bool:
    return bool(cluster_test(less_skew_bias(effects), N_PERMUTATIONS, seed).min() <= ALPHA)


def _covers(estimate: Estimate, truth: float) -> bool | None:
    """None where the pipeline gives no interval."""
    return None if np.isnan(estimate.low) else estimate.low <= truth <= estimate.high


def _pick(subjects: Sequence[Array], n: int, rng: np.random.Generator) -> list[Array]:
    return [subjects[i] for i in rng.integers(len(subjects), size=n)]


def _tally(
    design: Design, sizes: Sequence[int], n_sets: int, outcomes: Callable[[int, int], Iterator[Outcome]]
) -> list[Cell]:
    """Count the `outcomes` of each number of subjects and seed."""
    hits = defaultdict(list)
    for n, seed in product(sizes, range(n_sets)):
        for test, measure, method, hit in outcomes(n, seed):
            if hit is not None:
                hits[test, f"{n} subject{'s' * (n > 1)}, {design.name}", measure, method].append(hit)
    return [
        Cell(test, title, measure, int(sum(each)), len(each), method)
        for (test, title, measure, method), each in hits.items()
    ]
