"""The paper's weighted fit with our analytic gradient, beside scipy's numerical one."""

import numpy as np
from scipy.optimize import minimize

from benchmarks.rows import Row, peak_gb, timed
from brainlayers.core.arrays import Array
from brainlayers.matching.lbfgs import fit_weights
from brainlayers.numerics.rdms.distances import correlation_rdm


def numerical_fit(features: Array, target: Array) -> Array:
    """One step of L-BFGS-B on the paper's objective, written as the paper states it."""
    pairs = np.triu_indices(len(features), 1)

    def loss(weights: Array) -> float:
        return -np.corrcoef(1 - np.corrcoef(features * weights)[pairs], target)[0, 1]

    return minimize(loss, np.ones(features.shape[1]), method="L-BFGS-B", options={"maxiter": 1}).x


def measure(n_objects: int = 64, n_features: int = 1000, n_fits: int = 100, peer_fits: int = 5) -> Row:
    rng = np.random.default_rng(0)
    draws = rng.exponential(size=(n_fits, n_objects, n_features))
    jobs = [(x, correlation_rdm(x[:, ::5] + rng.normal(size=x[:, ::5].shape))) for x in draws]
    ours, seconds = timed(lambda: [fit_weights(x, target, iterations=1) for x, target in jobs])
    memory = peak_gb()
    theirs, peer_seconds = timed(lambda: [numerical_fit(*job) for job in jobs[:peer_fits]])
    gap = np.abs(np.array(ours[:peer_fits]) - theirs).max()
    if gap > 1e-3:
        raise AssertionError(f"The weights differ by {gap}.")
    return Row(
        f"The paper's weighted fit: {n_objects} objects × {n_features:,} features, {n_fits} fits",
        f"scipy with numerical gradients, on {peer_fits} fits",
        seconds,
        peer_seconds * n_fits / peer_fits,
        f"weights within {gap:.0e}",
        memory,
    )
