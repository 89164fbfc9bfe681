"""Calibration of encoding: the tests of the ceiling, of a score and between layers, and the interval."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from benchmarks.calibration import sensor_encoding
from benchmarks.calibration.cells import Cell, Measure
from brainlayers.analyses.encoding.model.correlation import p_above_zero
from brainlayers.analyses.encoding.model.fitting import LayerEncoding, cross_validate
from brainlayers.analyses.encoding.model.settings import EncodingSettings
from brainlayers.analyses.encoding.model.summary import BOOTSTRAPS, judge_roi, layer_scores, summarise
from brainlayers.analyses.encoding.model.voxels import Targets, Voxels, measure_reliability
from brainlayers.core.arrays import Array
from brainlayers.numerics.baselines import shared_baselines
from brainlayers.numerics.gram import read_gram
from brainlayers.numerics.stats.bootstrap import object_counts
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.runtime.parallel import spread

CEILING = "Voxels respond reliably"
ABOVE_ZERO = "A layer predicts voxels"
ANY_LAYER = "Any of many layers predicts voxels"
RUNS = "A layer predicts voxels where runs partly go with categories"
INTERVAL = "Interval of an encoding score"
DIFFERENCE = "Two encoding scores differ"
DIFFERENCE_HERE = "Two encoding scores differ in these subjects"


@dataclass(frozen=True)
class Scenario:
    """Simulated voxels that mix the units of a layer, with the same weights in all subjects."""

    name: str
    n_objects: int
    n_views: int
    n_subjects: int
    n_units: int
    n_voxels: int
    noise: Literal["white", "heavy", "shared", "runs"] = "white"


SCENARIOS = (
    Scenario("20 objects, 1 subject, 3 units", 20, 1, 1, 3, 30),
    Scenario("24 objects in 3 views, 2 subjects, shared noise", 24, 3, 2, 8, 20, "shared"),
    Scenario("40 objects, 4 subjects, 100 units, heavy tails", 40, 1, 4, 100, 20, "heavy"),
    Scenario("92 objects, 1 subject, 4 voxels", 92, 1, 1, 10, 4),
    Scenario("24 objects in 4 views, 2 subjects, 4 sets of runs with baselines", 24, 4, 2, 8, 20, "runs"),
)
_FAMILY = Scenario("10 layers of 1 to 512 units, 3 ROIs, 40 objects, 1 subject", 40, 1, 1, 2, 20)
# The number of objects in each category, and the runs that each category's objects go to in turn.
RUN_DESIGNS = {
    "32 objects, 2 of 4 categories to a run": (8, ((0,), (0,), (1,), (1,))),
    "24 objects in 2 categories, 5 in 6 in their own run": (12, ((0, 0, 0, 0, 0, 1), (1, 1, 1, 1, 1, 0))),
    # Fixed before it was first run.
    "60 objects in 5 categories, each in 2 of 5 runs": (12, ((0, 1), (1, 2), (2, 3), (3, 4), (4, 0))),
}


def cells(n_sets: int = 400) -> list[Cell]:
    jobs = [(scenario, n_sets) for scenario in SCENARIOS]
    single = [cell for found in spread(scenario_cells, jobs, "Calibrating encoding") for cell in found]
    hits = sum(spread(_any_unrelated_layer_predicts, range(n_sets), "Calibrating encoding's correction"))
    single.append(Cell(ANY_LAYER, _FAMILY.name, "false positives", hits, n_sets))
    by_runs = spread(run_cells, [(name, n_sets) for name in RUN_DESIGNS], "Calibrating encoding's runs")
    designs = [(scenario, n_sets) for scenario in sensor_encoding.SCENARIOS]
    over_time = spread(sensor_encoding.scenario_cells, designs, "Calibrating encoding of sensors")
    return single + [cell for found in [*by_runs, *over_time] for cell in found]


def run_cells(job: tuple[str, int]) -> list[Cell]:
    """A layer that knows the categories, and voxels whose runs have baselines as strong as their noise."""
    name, n_sets = job
    size, turns = RUN_DESIGNS[name]
    run_of, objects = np.concatenate([np.resize(own, size) for own in turns]), np.arange(size * len(turns))
    baselines = shared_baselines(run_of == np.unique(run_of)[:, None], objects)
    hits = np.zeros(2, int)
    for seed in range(n_sets):
        rng = np.random.default_rng([seed, len(name)])
        layer = np.eye(len(turns))[objects // size] + 0.2 * rng.normal(size=(len(objects), len(turns)))
        noise = rng.normal(size=(len(objects), 20)) + rng.normal(size=(run_of.max() + 1, 20))[run_of]
        voxels = [
            Voxels("roi", "1", np.arange(20), objects, own, None, baselines)
            for own in (noise, noise + layer @ rng.normal(size=(len(turns), 20)))
        ]
        targets = Targets(list(map(str, objects)), objects, voxels, [])
        fit = LayerEncoding(
            "model", "layer", *cross_validate(read_gram([layer])[0], targets, EncodingSettings(seed=seed))
        )
        counts = object_counts(len(objects), BOOTSTRAPS, seed)
        hits += [p_above_zero(layer_scores(targets, [index], [fit], counts))[0] <= ALPHA for index in (0, 1)]
    return [
        Cell(RUNS, name, "false positives", int(hits[0]), n_sets),
        Cell(RUNS, name, "power", int(hits[1]), n_sets),
    ]


def scenario_cells(job: tuple[Scenario, int]) -> list[Cell]:
    scenario, n_sets = job
    sets = pd.DataFrame([_one_set(scenario, seed) for seed in range(n_sets)])

    def cell(test: str, measure: Measure, hits: pd.Series, kind: str = "") -> Cell:
        return Cell(test, scenario.name + kind, measure, int(hits.sum()), n_sets)

    def covers(layer: str, truth: float) -> pd.Series:
        return (sets[f"{layer} low"] <= truth) & (truth <= sets[f"{layer} high"])

    return [
        cell(CEILING, "false positives", sets["noise p_ceiling"] <= ALPHA),
        cell(CEILING, "power", sets["driven p_ceiling"] <= ALPHA),
        cell(ABOVE_ZERO, "false positives", sets["unrelated p"] <= ALPHA),
        cell(ABOVE_ZERO, "power", sets["planted p"] <= ALPHA),
        cell(INTERVAL, "coverage", covers("unrelated", 0), ", unrelated layer"),
        cell(INTERVAL, "coverage", covers("planted", sets["planted score"].mean()), ", planted layer"),
        cell(DIFFERENCE, "false positives", sets["same p"] <= ALPHA),
        cell(DIFFERENCE, "power", sets["different p"] <= ALPHA),
        cell(DIFFERENCE_HERE, "false positives", sets["same p_these_subjects"] <= ALPHA),
        cell(DIFFERENCE_HERE, "power", sets["different p_these_subjects"] <= ALPHA),
    ]


def _one_set(scenario: Scenario, seed: int) -> dict[str, float]:
    """`planted` and `equal` are two equally noisy views of what drives the voxels."""
    rng = np.random.default_rng([seed, SCENARIOS.index(scenario)])
    object_of = np.repeat(np.arange(scenario.n_objects), scenario.n_views)

    def features() -> Array:
        objects = rng.normal(size=(scenario.n_objects, scenario.n_units))
        if scenario.noise == "heavy":
            objects /= np.sqrt(rng.chisquare(3, size=(len(objects), 1)))
        units = objects[object_of] + 0.5 * rng.normal(size=(len(object_of), scenario.n_units))
        return units / np.arange(1, scenario.n_units + 1)

    source = features()
    layers = {
        "planted": source + 0.5 * features(),
        "equal": source + 0.5 * features(),
        "unrelated": features(),
    }
    # One set of weights for all data sets, so that they have one true score.
    signal = source @ np.random.default_rng(0).normal(size=(scenario.n_units, scenario.n_voxels))
    driven, noise = (_targets(scenario, object_of, own, rng) for own in (signal, 0 * signal))
    settings = EncodingSettings(seed=seed)
    fits = [
        LayerEncoding("model", name, *cross_validate(read_gram([units])[0], driven, settings))
        for name, units in layers.items()
    ]
    # All p-values are uncorrected, so that no correction hides a liberal test.
    counts = object_counts(scenario.n_objects, BOOTSTRAPS, seed)
    scores = layer_scores(driven, list(range(scenario.n_subjects)), fits, counts)
    pairs = scores.differences(np.array([0, 0]), np.array([1, 2]))
    found = {
        "driven p_ceiling": judge_roi(driven.voxels, counts)["p_ceiling"],
        "noise p_ceiling": judge_roi(noise.voxels, counts)["p_ceiling"],
    }
    for name, *values in zip(layers, scores.mean, *scores.interval().T, p_above_zero(scores), strict=True):
        found |= {f"{name} {key}": v for key, v in zip(("score", "low", "high", "p"), values, strict=True)}
    for key, p in {"p": pairs.p(), "p_these_subjects": pairs.of_these_subjects().p()}.items():
        found |= {f"same {key}": p[0], f"different {key}": p[1]}
    return found


def _any_unrelated_layer_predicts(seed: int) -> bool:
    """The correction reaches far into a tail, which is longest where few factors drive all the voxels."""
    rng, objects = np.random.default_rng([seed, len(SCENARIOS)]), np.arange(_FAMILY.n_objects)
    voxels = []
    for roi in "abc":
        factors = rng.normal(size=(len(objects), _FAMILY.n_units))
        targets = _targets(
            _FAMILY, objects, factors @ rng.normal(size=(_FAMILY.n_units, _FAMILY.n_voxels)), rng
        )
        voxels.append(replace(targets.voxels[0], roi=roi))
    targets, settings = replace(targets, voxels=voxels), EncodingSettings(seed=seed)
    grams = (read_gram([rng.normal(size=(len(objects), 2**power))])[0] for power in range(10))
    fits = [
        LayerEncoding("model", str(n), *cross_validate(gram, targets, settings))
        for n, gram in enumerate(grams)
    ]
    return bool((summarise(targets, fits, seed)["scores"]["p"] <= ALPHA).any())


def _targets(scenario: Scenario, object_of: Array, signal: Array, rng: np.random.Generator) -> Targets:
    voxels, rows = [], np.arange(len(signal))
    for subject in range(scenario.n_subjects):
        noise = rng.normal(size=(2, *signal.shape))
        shown = None
        match scenario.noise:
            case "runs":
                shown = rng.permutation(rows) % 4 == np.arange(4)[:, None]
                noise += (
                    shown.T @ (rng.normal(size=(2, 4, 1)) + rng.normal(size=(2, 4, scenario.n_voxels))) / 2
                )
            case "heavy":
                noise /= np.sqrt(rng.chisquare(3, size=(2, len(signal), 1)))
            case "shared":
                noise += rng.normal(size=(2, len(signal), 1))
        halves = signal + 1.5 * noise
        responses = halves.mean(axis=0)
        reliability = measure_reliability(responses, halves, object_of, scenario.n_objects, shown)
        baselines = None if shown is None else shared_baselines(shown, object_of)
        units = np.arange(scenario.n_voxels)
        voxels.append(Voxels("roi", str(subject), units, rows, responses, reliability, baselines))
    return Targets(list(map(str, rows)), object_of, voxels, [])
