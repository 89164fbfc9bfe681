"""The paper's sessions: which runs each has, what they show and when, and what that drives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.examples.objects_sim.cortex import BLOCKS, block_responses, sweep_responses
from brainlayers.examples.objects_sim.head import Head

MAIN_TASK, RETINOTOPY_TASK, LOCALIZER_TASK = TASKS = ("objects", "retinotopy", "localizer")
_IMAGE_S, _GAP_S = 1.25, (1.0, 4.0)
_REST_BEFORE_S, _REST_AFTER_S = 5.0, 12.5
_SWEEPS = ("clockwise", "counterclockwise", "clockwise", "counterclockwise", "expanding", "contracting")
_PERIOD_S, _STEP_S = 25.0, 0.5
_BLOCK_S, _BLOCK_CYCLES = 12.9, 5


@dataclass(frozen=True)
class PlannedRun:
    """`events` is what the experimenter logs. The brain sees `onsets`, each for `duration` seconds."""

    task: str
    seconds: float
    events: pd.DataFrame
    onsets: Array
    duration: float
    responses: Mapping[str, Array]
    """By area: onsets × voxels."""


def deal_images(objects: Sequence[str], images_per_run: int, rng: np.random.Generator) -> list[Array]:
    """The row numbers of the images that share a run. `objects` names each image's object.

    Images of one run share its noise, which would pass for a representation if runs went with categories,
    or were the same for all subjects. So the deal is random, and spreads each object's views over the runs.
    """
    shuffled = pd.Series(objects).sample(frac=1, random_state=rng)
    turns = shuffled.groupby(shuffled).cumcount().sort_values(kind="stable")
    return np.array_split(turns.index.to_numpy(), -(-len(objects) // images_per_run))


def main_sessions(
    stimuli: Sequence[str],
    responses: Mapping[str, Array],
    sets: list[Array],
    repeats: int,
    rng: np.random.Generator,
) -> list[list[PlannedRun]]:
    """Each session alternates between two of the `sets` of images, in a new order every time.

    `responses` holds stimuli × voxels by area.
    """
    sessions = []
    for first in range(0, len(sets), 2):
        orders = [rng.permutation(images) for images in sets[first : first + 2] * repeats]
        sessions.append([_main_run(np.array(stimuli), responses, order, rng) for order in orders])
    return sessions


def retinotopy_session(head: Head, cycles: int) -> list[PlannedRun]:
    """Two wedge runs in each direction, and one ring run in each."""
    seconds = (cycles + 0.5) * _PERIOD_S
    onsets = np.arange(0, seconds, _STEP_S)
    progress = (onsets + _STEP_S / 2) / _PERIOD_S % 1
    runs = []
    for sweep in _SWEEPS:
        events = pd.DataFrame([{"onset": 0.0, "duration": seconds, "trial_type": sweep, "period": _PERIOD_S}])
        responses = sweep_responses(head, sweep, progress)
        runs.append(PlannedRun(RETINOTOPY_TASK, seconds, events, onsets, _STEP_S, responses))
    return runs


def localizer_session(head: Head, rng: np.random.Generator) -> list[PlannedRun]:
    """One run, which repeats a block of rest and then the four kinds of block in a random order."""
    order = np.concatenate([rng.permutation(len(BLOCKS)) for _ in range(_BLOCK_CYCLES)])
    numbers = np.arange(len(order))
    onsets = (_BLOCK_S * (numbers + 1 + numbers // len(BLOCKS))).round(3)
    events = pd.DataFrame({"onset": onsets, "duration": _BLOCK_S, "trial_type": np.array(BLOCKS)[order]})
    responses = {area: blocks[order] for area, blocks in block_responses(head).items()}
    return [
        PlannedRun(LOCALIZER_TASK, onsets[-1] + _BLOCK_S + _REST_AFTER_S, events, onsets, _BLOCK_S, responses)
    ]


def _main_run(
    stimuli: Array, responses: Mapping[str, Array], order: Array, rng: np.random.Generator
) -> PlannedRun:
    # Evenly spread gaps in a random order give every run of a set the same length.
    gaps = rng.permutation(np.linspace(*_GAP_S, len(order) - 1))
    onsets = (_REST_BEFORE_S + np.cumsum([0, *(_IMAGE_S + gaps)])).round(3)
    events = pd.DataFrame({"onset": onsets, "duration": _IMAGE_S, "stimulus_id": stimuli[order]})
    shown = {area: images[order] for area, images in responses.items()}
    return PlannedRun(MAIN_TASK, onsets[-1] + _IMAGE_S + _REST_AFTER_S, events, onsets, _IMAGE_S, shown)
