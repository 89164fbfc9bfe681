"""The cluster test over a whole generalization matrix at the MEG paper's size, beside MNE's."""

import numpy as np
from joblib import parallel_config
from mne.stats import combine_adjacency, permutation_cluster_1samp_test
from scipy.ndimage import gaussian_filter

from benchmarks.rows import Row, peak_gb, timed
from brainlayers.core.arrays import Array
from brainlayers.numerics.stats.clusters import cluster_test


def measure(n_times: int = 451, n_permutations: int = 10_000, peer_permutations: int = 5000) -> Row:
    effects = gaussian_filter(np.random.default_rng(0).normal(size=(17, n_times, n_times)), (0, 2, 2))
    train, test = np.indices(effects.shape[1:]) / n_times
    effects += effects.std() * (np.abs(train - test) < 0.05) * (np.abs(train - 0.5) < 0.25)
    cluster_test(effects[:, :5, :5], 100)  # Compiles, if this is the first run.
    p, seconds = timed(lambda: cluster_test(effects, n_permutations))
    memory = peak_gb()

    with parallel_config("loky", inner_max_num_threads=1):
        _mne(effects, 10)  # Starts the workers.
        _, fixed_cost = timed(lambda: _mne(effects, 10))
        expected, taken = timed(lambda: _mne(effects, peer_permutations))
    gap = np.abs(p - expected).max()
    # Each side draws its own flips. This is the Kolmogorov-Smirnov bound at p = 0.001.
    if gap > 1.95 * np.sqrt(1 / n_permutations + 1 / peer_permutations):
        raise AssertionError(f"The p-values differ from MNE's by {gap:.3f}.")
    return Row(
        f"Cluster test: 17 × {n_times} × {n_times}, {n_permutations:,} permutations",
        "MNE `permutation_cluster_1samp_test` with an adjacency, 2 jobs, "
        f"on {peer_permutations:,} permutations",
        seconds,
        fixed_cost + (taken - fixed_cost) * n_permutations / peer_permutations,
        f"p within {gap:.3f}, which is sampling error",
        memory,
    )


def _mne(effects: Array, n_permutations: int) -> Array:
    _, clusters, p_values, _ = permutation_cluster_1samp_test(
        effects,
        n_permutations=n_permutations,
        tail=1,
        # The same neighbours as without it, but then MNE makes a full mask for each cluster of each
        # permutation, which is 20 times slower. One axis is also twice as fast as giving both.
        adjacency=combine_adjacency(effects.shape[2]),
        n_jobs=2,
        rng=0,
        out_type="indices",
        buffer_size=None,
        verbose="error",
    )
    per_point = np.ones(effects.shape[1:])
    for cluster, p in zip(clusters, p_values, strict=True):
        per_point[cluster] = p
    return per_point
