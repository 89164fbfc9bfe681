"""Simulated observers for the three experiments. Evidence runs from −1 (digit) to 1 (letter)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlayers.characters.design import button_for
from brainlayers.characters.segments import N_LEVELS
from brainlayers.core.arrays import Array

_LEVELS = np.linspace(-1, 1, N_LEVELS)
_TIME_SHAPE = 4.0
_TIME_SPREAD = 0.08
_SAME_CRITERION = 0.45
_N_REPEATS = 20


@dataclass(frozen=True)
class Observer:
    """The defaults answer in about 580 ms to a clear character and 645 ms to the most ambiguous one."""

    slope: float = 6.0
    """Log odds of answering `letter`, per unit of evidence."""
    bias: float = 0.0
    """The evidence at which both answers are equally likely."""
    pull: float = 0.6
    """How far a percept moves towards the nearer character: 0 is linear perception, 1 purely categorical."""
    decision_time: float = 0.106
    """Mean seconds to decide with no evidence."""
    other_time: float = 0.545
    """Mean seconds for everything but the decision."""


def draw_observer(rng: np.random.Generator) -> Observer:
    """One person, who differs a little from the typical one."""
    typical = Observer()
    return Observer(
        slope=typical.slope * rng.lognormal(0, 0.15),
        bias=rng.normal(0, 0.04),
        pull=typical.pull + rng.uniform(-0.15, 0.15),
        decision_time=typical.decision_time * rng.lognormal(0, 0.15),
        other_time=typical.other_time + rng.normal(0, 0.01),
    )


def perceive(observer: Observer, evidence: Array, rng: np.random.Generator) -> Array:
    """A noisy percept of each stimulus, on the scale of the evidence."""
    sensed = rng.logistic(evidence - observer.bias, 1 / observer.slope)
    return (1 - observer.pull) * sensed + observer.pull * np.sign(sensed)


def respond(design: pd.DataFrame, observer: Observer, rng: np.random.Generator) -> pd.DataFrame:
    """Experiment 3: `design` with `choice` (1 is letter), `response_time` (s) and the `button` pressed.

    All three are missing on passive trials. Choices and mean times are those of a diffusion to a bound.
    """
    evidence = design["evidence"].to_numpy()
    is_letter = pd.Series(perceive(observer, evidence, rng) > 0, design.index)
    drift = np.abs(observer.slope * (evidence - observer.bias) / 2).clip(1e-9)
    mean_time = observer.other_time + observer.decision_time * np.tanh(drift) / drift
    skewed = (rng.gamma(_TIME_SHAPE, size=len(design)) - _TIME_SHAPE) / np.sqrt(_TIME_SHAPE)
    return design.assign(
        choice=is_letter.astype(float).mask(design["passive"]),
        response_time=pd.Series(mean_time + _TIME_SPREAD * skewed, design.index).mask(design["passive"]),
        button=button_for(is_letter, design),
    )


def report_continuously(observer: Observer, n_repeats: int, rng: np.random.Generator) -> pd.DataFrame:
    """Experiment 1: `evidence` at each level, and the `report` set on a scale between the two characters."""
    evidence = rng.permutation(np.repeat(_LEVELS, n_repeats))
    return pd.DataFrame({"evidence": evidence, "report": perceive(observer, evidence, rng).clip(-1, 1)})


def judge_pairs(observer: Observer, n_repeats: int, rng: np.random.Generator) -> pd.DataFrame:
    """Experiment 2: `evidence` and `other_evidence`, at most a level apart, and the answer `same`."""
    pairs = np.r_[np.c_[_LEVELS, _LEVELS], np.c_[_LEVELS[:-1], _LEVELS[1:]]]
    shown = rng.permuted(rng.permutation(np.repeat(pairs, n_repeats, axis=0)), axis=1)
    same = np.ptp(perceive(observer, shown, rng), axis=1) < _SAME_CRITERION
    return pd.DataFrame({"evidence": shown[:, 0], "other_evidence": shown[:, 1], "same": same.astype(float)})


def behaviour_rows(responses: Sequence[pd.DataFrame], rng: np.random.Generator) -> pd.DataFrame:
    """The rows of behaviour.tsv, from each MEG subject's result of `respond`.

    Those subjects are `01`, `02` and so on. As in the paper, 12 others do experiment 1 and 17 experiment 2.
    """
    active = [trials.loc[~trials["passive"], ["evidence", "choice", "response_time"]] for trials in responses]
    experiments = {
        3: active,
        1: [report_continuously(draw_observer(rng), _N_REPEATS, rng) for _ in range(12)],
        2: [judge_pairs(draw_observer(rng), _N_REPEATS, rng) for _ in range(17)],
    }
    people = [rows.assign(experiment=number) for number, group in experiments.items() for rows in group]
    table = pd.concat(people, keys=[f"{n:02}" for n in range(1, len(people) + 1)], names=["subject", None])
    return table.reset_index("subject").reset_index(drop=True).round(4)
