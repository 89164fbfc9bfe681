"""Three toy architectures that turn graded evidence into a decision. Activity is trials × units × steps."""

from collections.abc import Callable

import numpy as np

from brainlayers.core.arrays import Array

_INPUT_GAIN = 0.5
_LAYER_GAIN = 1.4
_DIFFUSION = 0.05


def single_layer(evidence: Array, n_steps: int, rng: np.random.Generator) -> Array:
    """One unit that holds a linear read-out of its input."""
    sensed = rng.normal(evidence, _DIFFUSION)
    return np.tile(sensed[:, None, None], n_steps)


def recurrent(evidence: Array, n_steps: int, rng: np.random.Generator) -> Array:
    """One unit that adds up its noisy input until it reaches a bound: drift-diffusion."""
    states = [np.zeros_like(evidence)]
    for _ in range(n_steps):
        moved = rng.normal(states[-1] + _INPUT_GAIN * evidence, _DIFFUSION).clip(-1, 1)
        states.append(np.where(np.abs(states[-1]) < 1, moved, states[-1]))
    return np.stack(states[1:], axis=-1)[:, None]


def deep(evidence: Array, n_steps: int, rng: np.random.Generator) -> Array:
    """A chain of units, each active for one step, that each sharpen the output of the one before."""
    states = [rng.normal(_INPUT_GAIN * evidence, _DIFFUSION)]
    for _ in range(n_steps - 1):
        states.append(np.tanh(_LAYER_GAIN * states[-1]))
    return np.stack(states, axis=-1)[:, None] * np.eye(n_steps)


TOYS: dict[str, Callable[[Array, int, np.random.Generator], Array]] = {
    "single_layer": single_layer,
    "recurrent": recurrent,
    "deep": deep,
}
