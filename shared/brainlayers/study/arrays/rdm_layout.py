"""Bringing a user's RDMs to one layout: subjects × n × n, symmetric, with zeros on the diagonal."""

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing
from brainlayers.numerics.rdms.distances import count_objects, square

# As a share of the largest value. It lets single precision through.
_ROUNDING = 1e-5


def as_square(values: Array, n_stimuli: int | None, place: str) -> Array:
    """Symmetric subjects × n × n from square or condensed RDMs, with subjects on the first or last axis.

    The diagonal is kept, and is zero for condensed RDMs. A cell that only one triangle has is mirrored.
    """
    values = np.array(values, dtype=float).squeeze()
    if np.isinf(values).any():
        raise InputError(f"{place} holds infinite values. Write NaN where a dissimilarity is unknown.")
    squares = [_mirrored(stack) for stack in _square_readings(values, n_stimuli)]
    readings = [stack for stack in squares if _asymmetry(stack).max() <= tolerance(stack)]
    if squares and not readings:
        gaps = _asymmetry(squares[0])
        subject, row, column = (int(index) + 1 for index in np.unravel_index(gaps.argmax(), gaps.shape))
        raise InputError(
            f"{place} has shape {values.shape} and is not symmetric: in RDM {subject}, cells "
            f"({row}, {column}) and ({column}, {row}) differ by {gaps.max():.3g}. Average each RDM with its "
            "transpose, if that is what you mean."
        )
    readings = readings or _condensed_readings(values, n_stimuli)
    if not readings:
        n, pairs = (n_stimuli, n_stimuli * (n_stimuli - 1) // 2) if n_stimuli else ("n", "n(n−1)/2")
        raise InputError(
            f"{place} has shape {values.shape}, but RDMs of the study's {n} stimuli have shape ({n}, {n}), "
            f"(subjects, {n}, {n}) or, condensed, (subjects, {pairs}). Check it against stimuli.tsv."
        )
    if len(readings) > 1:
        raise InputError(
            f"{place} has shape {values.shape}, which can be read in two ways, as "
            f"{listing(stack.shape for stack in readings)}. Save it as subjects × n × n."
        )
    return (readings[0] + readings[0].swapaxes(1, 2)) / 2


def _square_readings(values: Array, n_stimuli: int | None) -> list[Array]:
    if values.ndim not in (2, 3) or not values.size:
        return []
    stacks = [values[None]] if values.ndim == 2 else [values, np.moveaxis(values, 2, 0)]
    return [stack for stack in stacks if stack.shape[1] == stack.shape[2] == (n_stimuli or stack.shape[1])]


def _condensed_readings(values: Array, n_stimuli: int | None) -> list[Array]:
    if values.ndim not in (1, 2) or not values.size:
        return []
    readings = []
    for rows in [values[None]] if values.ndim == 1 else [values, values.T]:
        n = n_stimuli or count_objects(rows.shape[1])
        if n * (n - 1) // 2 == rows.shape[1]:
            readings.append(square(rows))
    return readings


def _mirrored(stack: Array) -> Array:
    below = np.tri(stack.shape[1], k=-1, dtype=bool)
    for triangle in (below, below.T):
        if not np.nan_to_num(stack[:, triangle]).any() and not np.isnan(stack[:, triangle.T]).all():
            return np.where(triangle, stack.swapaxes(1, 2), stack)
    return np.where(np.isnan(stack), stack.swapaxes(1, 2), stack)


def _asymmetry(stack: Array) -> Array:
    return np.nan_to_num(np.abs(stack - stack.swapaxes(1, 2)))


def tolerance(stack: Array) -> float:
    """The largest difference between values that counts as rounding."""
    return _ROUNDING * float(np.nanmax(np.abs(stack), initial=0))
