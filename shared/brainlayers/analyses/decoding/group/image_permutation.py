"""Testing a feature of the images by permuting its labels over the images, alike in all subjects.

People who see the same images find the same ones similar. A labelling that happens to suit those images then
decodes in everyone, even on held-out images, and a test over subjects takes that for an effect.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from brainlayers.core.arrays import Array
from brainlayers.numerics.courses.permutation import SHRINKAGE, max_over_time
from brainlayers.numerics.decoder.folds import label_codes
from brainlayers.numerics.decoder.targets import to_target
from brainlayers.numerics.stats.shuffles import permutations_within
from brainlayers.numerics.stats.significance import MaxTest
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.threads import in_threads

_BLOCK_VALUES = 2_000_000
# The parts of an amount's range that stand in for classes.
_QUANTILES = 3
# With fewer images in common, two subjects' levels are taken to mean the same.
_FEWEST_SHARED = 8


def image_orders(labels: Sequence[pd.Series], n_permutations: int, seed: Sequence[int]) -> Iterator[Array]:
    """For each subject's `image_labels`, permutations × images: whose label each image takes.

    The first is the real order. All subjects follow one permutation of the study's images. Where that leads
    to an image which a subject lacks, one of their own with a like label stands in for it.
    """
    pooled = pd.concat(list(labels), keys=range(len(labels)))
    table = pd.Series(pd.factorize(pooled, sort=True)[0], pooled.index).unstack()
    rng = np.random.default_rng(seed)
    shared = permutations_within(np.zeros(table.shape[1]), n_permutations - 1, rng)
    for subject, own in enumerate(labels):
        seen = table.columns.get_indexer(own.index)
        yield _stand_ins(table.to_numpy(float), subject, seen, rng)[shared[:, seen]]


def _stand_ins(levels: Array, subject: int, seen: Array, rng: np.random.Generator) -> Array:
    """For each image of subjects × images `levels`, its place among those `seen`, or that of a like one.

    Images are alike if another subject has them at one level, since counterbalancing may swap the levels.
    """
    places = np.full(levels.shape[1], -1)
    places[seen] = np.arange(len(seen))
    for other in levels:
        lacking = np.flatnonzero((places < 0) & ~np.isnan(other))
        guide = other[seen] if np.isfinite(other[seen]).sum() >= _FEWEST_SHARED else levels[subject, seen]
        by_level = np.argsort(guide)[: np.isfinite(guide).sum()]
        first, last = (np.searchsorted(guide[by_level], other[lacking], side) for side in ("left", "right"))
        places[lacking] = by_level[rng.integers(first, last.clip(first + 1)).clip(max=len(by_level) - 1)]
    return places


def _like_numbers(image_of: Array, labels: pd.Series) -> Array:
    """The trials to average: evenly spread, and no more of any image than the least shown class usually has.

    A class whose images had fewer trials would have noisier means, and so stand out under no effect.
    """
    trials = np.flatnonzero(image_of >= 0)
    counts = pd.Series(np.bincount(image_of[trials]), labels.index)
    groups = labels if to_target(labels).classes else np.ceil(labels.rank(pct=True) * _QUANTILES)
    most, total = int(np.ceil(counts.groupby(groups).median().min())), counts.to_numpy()[image_of[trials]]
    place = pd.Series(trials).groupby(image_of[trials]).cumcount().to_numpy()
    return trials[(place * most + total // 2) % total < most]


def image_scores(data: Array, shown: Array, labels: pd.Series, orders: Array) -> Array:
    """permutations × times: how well each image's label follows from the other images' mean responses.

    `data` is trials × sensors × times, and `shown` names each trial's image, or is missing to leave it out.
    The score is the product of the labels with a ridge decoder's fit to them, less each image's share in
    its own fit. It is linear in the labels on both sides, so one product serves all `orders`.
    """
    codes = label_codes(to_target(labels))
    (n_images, n_columns), (n_trials, n_sensors, n_times) = codes.shape, data.shape
    require_memory(
        2 * data.nbytes + 8 * orders.size * n_columns + 100 * n_sensors * (n_sensors + n_images),
        f"Permuting the labels of {n_images} images {len(orders)} times",
        "Lower summarise_decoding.n_label_permutations, or decode features with fewer classes.",
    )
    image_of = labels.index.get_indexer(shown)
    trials = _like_numbers(image_of, labels)
    shares = 1 / np.bincount(image_of[trials])[image_of[trials]]
    averaging = sparse.csr_array((shares, (image_of[trials], trials)), (n_images, n_trials))
    permuted = codes.astype(np.float32)[orders.T]
    # Stand-ins change the size of the classes.
    permuted -= permuted.mean(axis=0)
    permuted /= np.linalg.norm(permuted, axis=(0, 2), keepdims=True).clip(1e-3)
    flat, squares = permuted.reshape(n_images, -1), np.einsum("npc,npc->np", permuted, permuted)
    # With fewer images than sensors, a weaker penalty would fit every labelling equally well.
    ridge = max(SHRINKAGE * n_images, n_sensors) * np.eye(n_sensors)

    def score(block: slice) -> Array:
        means = (averaging @ data[:, :, block].reshape(n_trials, -1)).reshape(n_images, n_sensors, -1).T
        z = means - means.mean(axis=2, keepdims=True)
        z /= z.std(axis=2, keepdims=True) + 1e-9 * np.abs(means).max(axis=2, keepdims=True) + 1e-300
        whitened = np.linalg.solve(np.linalg.cholesky(z @ z.mT + ridge), z).astype(np.float32)
        fits = np.square(whitened @ flat).sum(axis=1).reshape(len(z), -1, n_columns).sum(axis=2)
        return (fits - np.square(whitened).sum(axis=1) @ squares).T

    size = max(1, _BLOCK_VALUES // (n_sensors * max(n_trials, n_sensors, flat.shape[1])))
    return np.hstack(in_threads(score, [slice(start, start + size) for start in range(0, n_times, size)]))


def over_images(subjects: Sequence[Array]) -> MaxTest:
    """The test of the subjects' mean `image_scores`, against its maximum over time."""
    return max_over_time([scores - scores.mean(axis=0, dtype=float) for scores in subjects])
