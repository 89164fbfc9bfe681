"""The bootstrap over subjects and objects, beside rsatoolbox's."""

import numpy as np
from rsatoolbox.inference import eval_dual_bootstrap
from rsatoolbox.model import ModelFixed
from rsatoolbox.rdm import RDMs, compare

from benchmarks.rows import Row, peak_gb, timed
from brainlayers.analyses.rsa.compare import compare_models
from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import correlation_rdm, square
from brainlayers.numerics.rdms.scoring import bootstrap_scores, whole
from brainlayers.numerics.stats.bootstrap import object_counts

N_SAMPLES = 1000


def measure(n_models: int = 10, n_subjects: int = 15, n_objects: int = 92, peer_samples: int = 20) -> Row:
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(n_objects, 20))
    models, brain = (
        np.array([correlation_rdm(patterns + rng.normal(size=patterns.shape)) for _ in range(count)])
        for count in (n_models, n_subjects)
    )
    ours, seconds = timed(lambda: compare_models(square(models), square(brain), n_bootstrap=N_SAMPLES))
    memory = peak_gb()
    peers = [ModelFixed(str(number), model) for number, model in enumerate(models)]
    _, peer_seconds = timed(lambda: eval_dual_bootstrap(peers, RDMs(brain), "spearman", N=peer_samples))

    score_gap = np.abs(ours.scores - compare(RDMs(models), RDMs(brain), "spearman").mean(axis=1)).max()
    error_gap = _standard_error_gap(models, brain, object_counts(n_objects, peer_samples, seed=0))
    if score_gap > 1e-9 or error_gap > 0.1:
        raise AssertionError(f"Scores differ by {score_gap}, and standard errors by {error_gap:.0%}.")
    return Row(
        f"Bootstrap over subjects and objects: {n_models} models, {n_subjects} subjects, {n_objects} objects",
        f"rsatoolbox eval_dual_bootstrap, on {peer_samples} of {N_SAMPLES} samples",
        seconds,
        peer_seconds * N_SAMPLES / peer_samples,
        f"scores within {score_gap:.0e}; standard errors on shared samples within {error_gap:.1%}",
        memory,
    )


def _standard_error_gap(models: Array, brain: Array, counts: Array) -> float:
    """The largest relative difference between the two spreads of a model's score over the same samples."""
    ours = bootstrap_scores([whole(model, brain) for model in models], counts).resampled.mean(axis=1)
    theirs = []
    for sample in counts:
        drawn = np.repeat(np.arange(len(sample)), sample)
        both = (RDMs(rdms).subsample_pattern("index", drawn) for rdms in (models, brain))
        theirs.append(compare(*both, "spearman").mean(axis=1))
    return float(np.abs(ours.std(axis=1) / np.std(theirs, axis=0) - 1).max())
