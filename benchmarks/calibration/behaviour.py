"""Calibration of the behavioural tests and intervals, on simulated observers."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.calibration.cells import Cell
from brainlayers.analyses.behaviour import measures
from brainlayers.analyses.behaviour.group import group_effects, mean_over_subjects
from brainlayers.characters import observer
from brainlayers.numerics.stats.significance import ALPHA

_TEST = "Behaviour depends on the evidence, or is categorical"
_N_REPEATS = 20


def cells(n_sets: int = 400) -> list[Cell]:
    # The first seed's coverage was low, so two more were added to it, to tell chance from a fault.
    by_seed = zip(*(lapse_cells(n_sets, seed) for seed in (1, 2, 3)), strict=True)
    lapses = [replace(same[0], hits=sum(c.hits for c in same), n_sets=3 * n_sets) for same in by_seed]
    return [*behaviour_cells(5, n_sets), *behaviour_cells(8, n_sets), *lapses]


def behaviour_cells(n_subjects: int, n_sets: int) -> list[Cell]:
    rng = np.random.default_rng(n_subjects)

    def simulate(planted: bool) -> pd.DataFrame:
        groups = (pd.DataFrame([_subject(planted, rng) for _ in range(n_subjects)]) for _ in range(n_sets))
        return pd.concat([group_effects(group) for group in groups], keys=range(n_sets))

    null, effects = simulate(planted=False), simulate(planted=True)
    design = f"{n_subjects} subjects"
    found = [
        Cell(
            _TEST, design, "false positives", int((null["p"].groupby(level=0).min() <= ALPHA).sum()), n_sets
        ),
        Cell(_TEST, design, "power", int((effects["p"].groupby(level=0).max() <= ALPHA).sum()), n_sets),
    ]
    for name, rows in effects.groupby("measure"):
        covered = (rows["low"] <= rows["mean"].mean()) & (rows["mean"].mean() <= rows["high"])
        found.append(Cell(_TEST, f"{design}, {name}", "coverage", int(covered.sum()), n_sets))
    return found


def lapse_cells(n_sets: int, seed: int) -> list[Cell]:
    """Six subjects of a random-dot task, who guess on up to 8% of trials. The true mean slope is known."""
    rng = np.random.default_rng(seed)
    evidence = np.repeat(np.outer([-1, 1], 0.032 * 2 ** np.arange(5)), 40)

    def group(slope: float) -> pd.Series:
        slopes, guessing = slope * rng.normal(1, 0.2, (6, 1)), rng.uniform(0, 0.08, (6, 1))
        share = guessing / 2 + (1 - guessing) * expit(slopes * evidence + rng.normal(0, 0.3, (6, 1)))
        fits = [measures.fit_with_lapses(evidence, row)[0] for row in rng.random(share.shape) < share]
        return pd.Series(mean_over_subjects(pd.Series(fits)))

    null, planted = (pd.DataFrame([group(slope) for _ in range(n_sets)]) for slope in (0, 20))
    design = "6 subjects who lapse, slope"
    return [
        Cell(_TEST, design, "false positives", int((null["p"] <= ALPHA).sum()), n_sets),
        Cell(_TEST, design, "power", int((planted["p"] <= ALPHA).sum()), n_sets),
        Cell(
            _TEST, design, "coverage", int(((planted["low"] <= 20) & (planted["high"] >= 20)).sum()), n_sets
        ),
    ]


def _subject(planted: bool, rng: np.random.Generator) -> dict[str, float]:
    """Without the planted effects, choices and times ignore the evidence, and perception is linear."""
    person = observer.draw_observer(rng)
    person = person if planted else replace(person, pull=0)
    evidence = np.repeat(np.linspace(-1, 1, 8), _N_REPEATS)
    percepts = observer.perceive(person, np.tile(evidence, (2, 1)), rng)
    choices = percepts[0] > 0 if planted else rng.random(len(evidence)) < 0.3
    times = rng.lognormal(-0.6 - planted * 0.15 * np.abs(evidence), 0.2)
    same = np.ptp(percepts, axis=0) < 0.45
    return {
        "slope": measures.fit_with_lapses(evidence, choices)[0],
        "slowing_ms": 1000 * measures.slowing(evidence, times),
        "pull": measures.categorical_pull(evidence, percepts[0].clip(-1, 1)),
        "ambiguity_effect": measures.ambiguity_effect(1 - np.abs(evidence), np.zeros_like(evidence), same),
    }
