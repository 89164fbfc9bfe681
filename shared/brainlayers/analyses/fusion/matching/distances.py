"""From one subject's trials to RDMs over time. `object_of` gives each trial's object, from 0 up."""

from collections.abc import Iterator

import numpy as np

from brainlayers.analyses.fusion.matching.settings import Distance
from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import average_objects, condensed

_TRIALS_PER_TERM = 8


def drift_bases(runs: Array, n_terms: int) -> Iterator[tuple[Array, Array]]:
    """Each run's trials, and its slowest cosines as orthonormal trials × terms."""
    for run in np.unique(runs):
        trials = np.flatnonzero(runs == run)
        terms = np.arange(min(n_terms, len(trials) // _TRIALS_PER_TERM))
        cosines = np.cos(np.pi * np.outer(np.arange(len(trials)) + 0.5, terms) / len(trials))
        yield trials, cosines / np.linalg.norm(cosines, axis=0)


def without_drift(data: Array, runs: Array, n_terms: int) -> Array:
    """trials × sensors × times, less the mean trial and what changes slowly over each run."""
    flat = data.reshape(len(data), -1)
    flat = flat - flat.mean(axis=0)
    for trials, basis in drift_bases(runs, n_terms):
        basis = basis.astype(flat.dtype)
        flat[trials] -= basis @ (basis.T @ flat[trials])
    return flat.reshape(data.shape)


def whitener(data: Array, object_of: Array, shrinkage: float) -> Array:
    """sensors × sensors, which whitens the deviations of trials × sensors × times from their objects' means.

    It scales each sensor first, so the units of different types of sensor do not matter.
    """
    n_objects = object_of.max() + 1
    covariance = np.zeros((data.shape[1], data.shape[1]))
    for sample in np.moveaxis(data, 2, 0):
        sample = sample.astype(float)
        residuals = sample - average_objects(sample, object_of, n_objects)[object_of]
        covariance += residuals.T @ residuals
    covariance /= data.shape[2] * (len(data) - len(np.unique(object_of)))
    spread = np.sqrt(np.diag(covariance))
    scale = 1 / np.where(spread > 0, spread, np.inf)
    shrunk = (1 - shrinkage) * covariance * np.outer(scale, scale) + shrinkage * np.eye(len(scale))
    powers, axes = np.linalg.eigh(shrunk)
    return (axes / np.sqrt(powers)).T * scale


def rdms_over_time(
    data: Array, object_of: Array, parts: Array, white: Array, n_objects: int, distance: Distance
) -> Array:
    """times × pairs, from the products of whitened patterns across different `parts` only.

    Noise that trials share within a part, such as a run, then adds nothing on average. An object need not be
    in every part, but its pairs are NaN unless it is in two. A cosine's lengths are measured within parts,
    noise included, since cross-validated ones can be negative. Patterns are centred on their mean over the
    objects, however often each was shown. Crossnobis is per sensor.
    """
    part_of = np.unique(parts, return_inverse=True)[1]
    n_parts = part_of.max() + 1
    cell_of = object_of * n_parts + part_of
    present = (np.bincount(cell_of, minlength=n_objects * n_parts) > 0).reshape(n_objects, n_parts) * 1.0
    n_products = np.outer(present.sum(axis=1), present.sum(axis=1)) - present @ present.T
    once = present.sum(axis=1) < 2
    n_products[once], n_products[:, once] = np.nan, np.nan
    n_cells, shares = present.sum(axis=1).clip(1), ~once / max(np.sum(~once), 1)
    rdms = []
    for sample in np.moveaxis(data, 2, 0):
        cells = np.nan_to_num(average_objects(sample.astype(float), cell_of, present.size)) @ white.T
        side_by_side = cells.reshape(n_objects, -1)
        sums = cells.reshape(n_objects, n_parts, -1).sum(axis=1)
        products = (sums @ sums.T - side_by_side @ side_by_side.T) / n_products
        if distance == "cosine":
            # Centring the products, and not the patterns, keeps one part's noise out of the others.
            means = np.nan_to_num(products) @ shares
            products = products - means - means[:, None] + means @ shares
            centred = cells.reshape(n_objects, n_parts, -1) - shares @ (sums / n_cells[:, None])
            lengths = np.sqrt(np.einsum("ops,ops,op->o", centred, centred, present) / n_cells)
            rdm = 1 - products / np.outer(lengths, lengths).clip(1e-20)
        else:
            rdm = (np.diag(products) + np.diag(products)[:, None] - 2 * products) / len(white)
        rdms.append(condensed(rdm).astype(np.float32))
    return np.array(rdms)
