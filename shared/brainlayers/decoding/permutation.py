"""Testing one subject's decoding by permuting the labels.

Refitting the logistic decoder a thousand times would take hours. The test statistic is instead the
correlation between the labels and the held-out predictions of a ridge decoder. These are linear in the
labels, so one matrix product refits all permutations.
"""

from collections.abc import Sequence

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.limits import require_memory
from brainlayers.decoding.solvers import standardise
from brainlayers.stats.clusters import MaxTest
from brainlayers.stats.shuffles import orders_within
from brainlayers.stats.threads import in_threads

_N_FOLDS = 5
# The penalty per training trial. Without one, least squares fails when trials and sensors are about as many.
_SHRINKAGE = 0.1
_BLOCK_VALUES = 2_000_000


def label_orders(runs: Array, blocked: bool, n_permutations: int, rng: np.random.Generator) -> Array:
    """permutations × trials, each an order in which the labels might have come. The first is the real one.

    Labels are shuffled within `runs`. If they are `blocked`, they are rotated instead: a shuffle would
    break up the blocks, and drift alone would then make the real order stand out.
    """
    trials = np.arange(len(runs))
    if blocked:
        return np.vstack(
            [trials, (trials + rng.integers(len(runs), size=(n_permutations - 1, 1))) % len(runs)]
        )
    return np.vstack([trials, orders_within(runs, n_permutations - 1, rng)])


def permuted_scores(data: Array, codes: Array, orders: Array) -> Array:
    """The statistic, permutations × times, for trials × sensors × times and trials × columns of `codes`."""
    n_trials, n_sensors, n_times = data.shape
    require_memory(
        data.nbytes + 32 * n_trials * (n_trials + len(orders) * codes.shape[1]),
        f"Permuting the labels of {n_trials} trials {len(orders)} times",
        "Lower summarise_decoding.n_label_permutations, or use fewer trials.",
    )
    # Folds that ignore the labels serve every permutation alike.
    fold_of = np.arange(n_trials) * _N_FOLDS // n_trials
    labels = codes[orders.T].astype(np.float32)
    for fold in range(_N_FOLDS):
        labels[fold_of == fold] -= labels[fold_of == fold].mean(axis=0)

    def correlate(block: slice) -> Array:
        operator = held_out_operator(data[:, :, block], fold_of)
        predictions = (operator @ labels.reshape(n_trials, -1)).reshape(-1, *labels.shape)
        squares = np.einsum("tnpc,tnpc->pt", predictions, predictions) * np.sum(labels**2, (0, 2))[:, None]
        return np.einsum("tnpc,npc->pt", predictions, labels) / np.sqrt(squares + 1e-12)

    size = max(1, _BLOCK_VALUES // max(labels.size, n_trials**2, n_sensors**2))
    return np.hstack(in_threads(correlate, [slice(i, i + size) for i in range(0, n_times, size)]))


def held_out_operator(data: Array, fold_of: Array) -> Array:
    """times × trials × trials: times any labels, a ridge decoder's held-out predictions, centred by fold."""
    samples = np.ascontiguousarray(data.transpose(2, 0, 1))
    operator = np.zeros((len(samples), len(data), len(data)), np.float32)
    for fold in np.unique(fold_of):
        train, test = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        z, _, gain = standardise(samples[:, train])
        tested = (samples[:, test] - samples[:, test].mean(axis=1, keepdims=True, dtype=float)) * gain
        gram = z.mT @ z + _SHRINKAGE * len(train) * np.eye(z.shape[2])
        operator[:, test[:, None], train] = np.linalg.solve(gram, tested.mT).mT @ z.mT
    return operator


def max_over_time(subjects: Sequence[Array]) -> MaxTest:
    """The test of the subjects' mean `permuted_scores`. It holds for these subjects, not for others."""
    scores = np.mean(subjects, axis=0)
    scaled = scores / (scores.std(axis=0) + 1e-9)
    return MaxTest(scaled[0], scaled.max(axis=1))
