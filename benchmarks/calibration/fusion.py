"""Fusion's tests and intervals, from made-up trials on."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.distance import pdist

from benchmarks.calibration.cells import Cell
from brainlayers.core.arrays import Array
from brainlayers.fusion.distances import rdms_over_time, whitener, without_drift
from brainlayers.fusion.distinct import distinct_parts
from brainlayers.fusion.inference import match_p, peak_latencies, shared_p
from brainlayers.fusion.matching import commonality, unit_ranks
from brainlayers.fusion.settings import FusionSettings
from brainlayers.scorecard.estimates import Estimate, estimate_order
from brainlayers.scorecard.measures import order_agreement
from brainlayers.stats.significance import ALPHA

_MATCH, _SHARED = "MEG or EEG matches an ROI or layer", "A layer shares variance with an ROI and MEG or EEG"
_LATENCY = "The latency of a layer's match"
_ORDER = "Layer order follows time"
_DEFAULTS = FusionSettings()
_N_SENSORS, _N_UNITS, _N_RUNS, _N_PERMUTATIONS = 16, 12, 3, 199
_TIMES = np.arange(0, 140, 10.0)
_LATENCIES, _WIDTH = np.array([35.0, 95.0]), 12.0


@dataclass(frozen=True)
class Design:
    n_objects: int
    n_subjects: int
    wild: bool = False
    """Heavy tails, and drift that differs from run to run."""
    fixed_order: bool = False
    """Every run of both modalities has the same order of objects, and the same drift."""
    drift_terms: int = _DEFAULTS.drift_terms

    def __str__(self) -> str:
        kind = ", heavy tails and drift" * self.wild + ", one order and drift in all runs" * self.fixed_order
        return f"{self.n_objects} objects, {self.n_subjects} subject{'s' * (self.n_subjects > 1)}{kind}"


def cells(n_sets: int = 400) -> list[Cell]:
    found = []
    fixed = Design(40, 2, fixed_order=True)
    for design in (Design(10, 1), Design(32, 2, wild=True), Design(24, 6, wild=True), fixed):
        hits = sum(_matches_by_chance(design, seed) for seed in range(n_sets))
        found.append(Cell(_MATCH, str(design), "false positives", hits, n_sets))
    hits = sum(_matches_by_chance(replace(fixed, drift_terms=0), seed) for seed in range(n_sets // 4))
    found.append(Cell(_MATCH, str(fixed), "false positives", hits, n_sets // 4, "drift left in"))
    design = Design(32, 2)
    for name, matches_too in {
        "an unrelated ROI": False,
        "an ROI that matches, but not the layer": True,
    }.items():
        hits = sum(_shares_by_chance(design, matches_too, seed) for seed in range(n_sets))
        found.append(Cell(_SHARED, f"{design}, {name}", "false positives", hits, n_sets))
    for design in (Design(16, 1), Design(32, 2, wild=True), Design(24, 6)):
        matched, covered = np.sum([_planted(design, seed) for seed in range(n_sets // 2)], axis=0).tolist()
        found.append(Cell(_MATCH, f"{design}, two planted layers", "power", matched, n_sets))
        found.append(Cell(_LATENCY, str(design), "coverage", covered, matched))
    for design in (Design(20, 2), Design(32, 3, wild=True), Design(24, 6)):
        together, in_turn = ([_time_order(design, lag, seed) for seed in range(n_sets)] for lag in (0, 35))
        hits = sum(bool(abs(order.score) > order.margin) for order in together)
        found.append(Cell(_ORDER, str(design), "false positives", hits, n_sets))
        hits = sum(bool(order.score > order.margin) for order in in_turn)
        found.append(Cell(_ORDER, str(design), "power", hits, n_sets))
    return found


def _matches_by_chance(design: Design, seed: int) -> bool:
    """The recordings have a geometry of their own, which is not that of any target."""
    rng = np.random.default_rng([seed, design.n_objects, 0])
    own, roi, layer = rng.standard_normal((3, design.n_objects, _N_UNITS))
    roi += design.fixed_order * _drift(design.n_objects, _N_UNITS, rng)
    targets = _ranks(roi, layer, layer + rng.standard_normal(layer.shape))
    categories = unit_ranks(pdist(rng.permutation(design.n_objects)[:, None] % 2)[None])
    p = match_p(_record(design, [own], rng), np.vstack([targets, categories]), 1, _N_PERMUTATIONS, seed)[0]
    return bool(p.min() <= ALPHA)


def _shares_by_chance(design: Design, roi_matches: bool, seed: int) -> bool:
    rng = np.random.default_rng([seed, design.n_objects, 1])
    roi, layer = rng.standard_normal((2, design.n_objects, _N_UNITS))
    recorded = _record(design, [np.hstack([layer, roi]) if roi_matches else layer], rng)
    targets = _ranks(roi, layer)
    shared = commonality(unit_ranks(recorded.mean(axis=0)), targets[:1], targets[1:])
    return bool(shared_p(shared, *match_p(recorded, targets, 1, _N_PERMUTATIONS, seed)).min() <= ALPHA)


def _planted(design: Design, seed: int) -> tuple[int, int]:
    """How many of two correlated layers match, and how many of those have their latency in their interval."""
    rng = np.random.default_rng([seed, design.n_objects, 2])
    early, new = rng.standard_normal((2, design.n_objects, _N_UNITS))
    layers = [early, 0.8 * early + 0.6 * new]
    latencies = _LATENCIES + rng.uniform(-5, 5)
    recorded, targets = _record(design, layers, rng, latencies), _ranks(*layers)
    with_roi = np.vstack([_ranks(new), targets])
    matched = match_p(recorded, with_roi, 1, _N_PERMUTATIONS, seed)[0][1:].min(axis=1) <= ALPHA
    timed = distinct_parts(_rdms(*layers), np.zeros(2))
    _, low, high = peak_latencies(recorded, targets, timed, _TIMES, 200, seed).of_mean.T
    return int(matched.sum()), int(np.sum(matched & (low <= latencies) & (latencies <= high)))


def _time_order(design: Design, lag: float, seed: int) -> Estimate:
    """The scorecard's order of three correlated layers, each of which peaks `lag` ms after the one before."""
    rng, steps = np.random.default_rng([seed, design.n_objects, 3]), np.arange(3)
    shared, *own = rng.standard_normal((4, design.n_objects, _N_UNITS))
    layers = [0.7 * (shared + each) for each in own]
    recorded, targets = _record(design, layers, rng, 65 + lag * (steps - 1)), _ranks(*layers)
    timed = distinct_parts(_rdms(*layers), np.zeros(3))
    peaks = peak_latencies(recorded, targets, timed, _TIMES, 200, seed).by_subject
    return estimate_order(order_agreement(peaks, steps)[None], len(steps), design.n_objects)


def _rdms(*codes: Array) -> Array:
    return np.array([pdist(code, "correlation") for code in codes])


def _ranks(*codes: Array) -> Array:
    return unit_ranks(_rdms(*codes))


def _record(
    design: Design, codes: list[Array], rng: np.random.Generator, latencies: Array = _LATENCIES
) -> Array:
    """subjects × times × pairs of ranks, where each of `codes`, objects × units, peaks at its latency."""
    n, rdms = design.n_objects, []
    runs = np.repeat(np.arange(_N_RUNS), n)
    for _ in range(design.n_subjects):
        shown = np.concatenate(
            [np.arange(n) if design.fixed_order else rng.permutation(n) for _ in range(_N_RUNS)]
        )
        shape = (len(shown), _N_SENSORS, len(_TIMES))
        data = lfilter(
            [0.8], [1, -0.6], rng.standard_t(3, shape) if design.wild else rng.standard_normal(shape)
        )
        data += design.wild * _drift(len(shown), _N_SENSORS, rng)[..., None]
        data += design.fixed_order * _drift(n, _N_SENSORS, rng)[shown, :, None]
        # Only a group is asked to generalise over its subjects' delays.
        delay = rng.normal(0, 8) * (design.n_subjects >= 5)
        for code, latency in zip(codes, latencies, strict=False):
            patterns = 0.6 * code @ rng.standard_normal((code.shape[1], _N_SENSORS)) / np.sqrt(code.shape[1])
            data += patterns[shown, :, None] * np.exp(-0.5 * ((_TIMES - latency - delay) / _WIDTH) ** 2)
        data = without_drift(data, runs, design.drift_terms)
        white = whitener(data, shown, _DEFAULTS.shrinkage)
        rdms.append(rdms_over_time(data, shown, runs, white, n, _DEFAULTS.distance))
    return unit_ranks(np.array(rdms))


def _drift(n_trials: int, n_channels: int, rng: np.random.Generator) -> Array:
    """trials × channels: a random walk that strays about as far as the noise."""
    return rng.standard_normal((n_trials, n_channels)).cumsum(axis=0) * np.sqrt(2 / n_trials)
