"""Grouping runs by the stimuli that they show, given as a boolean matrix of runs × stimuli."""

import numpy as np

from brainlayers.core.arrays import Array

_TRIES = 20


def split_runs(shown: Array) -> Array:
    """Each run's half, 0 or 1, so that as many stimuli as possible are in both, about equally often.

    Runs are dealt out in order, so that both halves span the sessions. Where that leaves a repeated stimulus
    in one half only, other seeded orders are tried. Some designs have no perfect split.
    """
    shown = shown[:, shown.sum(axis=0) > 1].astype(int)
    rng = np.random.default_rng(0)
    splits = []
    for attempt in range(_TRIES):
        signs = _improve(
            shown, _deal(shown, rng.permutation(len(shown)) if attempt else np.arange(len(shown)))
        )
        splits.append(signs)
        if (np.abs(signs @ shown) < shown.sum(axis=0)).all():
            break
    best = min(splits, key=lambda signs: float(_cost(signs @ shown, shown.sum(axis=0))))
    return (best != best[0]).astype(int)


def pack_runs(shown: Array) -> list[list[int]]:
    """The runs, in few groups within which no stimulus is shown twice."""
    groups: list[list[int]] = []
    for run, stimuli in enumerate(shown):
        free = next((group for group in groups if not (shown[group] & stimuli).any()), None)
        if free is None:
            groups.append([run])
        else:
            free.append(run)
    return groups


def _deal(shown: Array, order: Array) -> Array:
    """±1 by run: each joins the half that has seen less of its stimuli."""
    signs = np.zeros(len(shown), int)
    for run in order:
        signs[run] = -1 if shown[run] @ (signs @ shown) > 0 else 1
    return signs


def _improve(shown: Array, signs: Array) -> Array:
    """Move single runs across while that helps."""
    totals = shown.sum(axis=0)
    while True:
        excess = signs @ shown
        costs = _cost(excess - 2 * signs[:, None] * shown, totals)
        if costs.min() >= _cost(excess, totals):
            return signs
        signs[np.argmin(costs)] *= -1


def _cost(excess: Array, totals: Array) -> Array:
    """The stimuli in one half only, plus less than 1 for imbalance. `excess` is by how much a half leads."""
    return (np.abs(excess) == totals).sum(axis=-1) + (excess**2).sum(axis=-1) / (1 + (totals**2).sum())
