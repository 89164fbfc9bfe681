"""Calibration of the tests over images and over runs.

Each image has a pattern of its own, and its label is arbitrary. A feature must pass these tests and the one
over trials or subjects, so their false positives bound the pipeline's. For a group, "subjects only" is the
cluster test alone on the scores of held-out images.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.calibration.cells import Cell
from brainlayers.analyses.decoding.group.image_permutation import image_orders, image_scores, over_images
from brainlayers.core.arrays import Array
from brainlayers.meg.labels.images import hold_out_images
from brainlayers.numerics.decoder.folds import stratified_splits
from brainlayers.numerics.decoder.generalization import Decoders
from brainlayers.numerics.decoder.targets import to_target
from brainlayers.numerics.stats.clusters import cluster_test, less_skew_bias
from brainlayers.numerics.stats.significance import ALPHA

TEST = "A feature of the images, or of whole runs, is decoded"
_N_TIMES, _N_PERMUTATIONS = 4, 200


@dataclass(frozen=True)
class Design:
    name: str
    n_subjects: int
    counts: tuple[int, ...]
    """Images in each class."""
    repeats: tuple[int, ...] = (4,)
    """Of each class's images in turn."""
    n_sensors: int = 12
    amount: bool = False
    seen: float = 1.0
    """The share of the images that each subject has."""
    reversed_labels: bool = False
    """In every other subject, as with counterbalanced lists."""
    heavy_tails: bool = False
    beside_cluster_test: bool = False


DESIGNS = [
    Design("1 subject, 16 images", 1, (8, 8), (12,), n_sensors=32),
    Design("1 subject, 10 runs of one class each", 1, (5, 5), (10,)),
    Design("1 subject, 24 images, the rarer class shown a sixth as often", 1, (6, 18), (2, 12)),
    Design("3 subjects, 12 images in 4 classes, heavy tails", 3, (3, 3, 3, 3), heavy_tails=True),
    Design("6 subjects, 16 images", 6, (8, 8), beside_cluster_test=True),
    Design("6 subjects, an amount, 40 images shown once", 6, (5,) * 8, (1,), amount=True),
    Design("6 subjects who each see 60% of 40 images", 6, (20, 20), (2,), seen=0.6),
    Design(
        "6 subjects, 90% of 30 images, counterbalanced", 6, (15, 15), (2,), seen=0.9, reversed_labels=True
    ),
    Design("2 subjects, 40 images, the rarer class shown once and the other 8 times", 2, (8, 32), (1, 8), 20),
    Design("8 subjects, 4 sensors, 27 images in 3 classes shown unequally", 8, (5, 9, 13), (1, 3, 6), 4),
    Design(
        "4 subjects, an amount whose higher images are shown more", 4, (6,) * 4, (1, 2, 4, 8), amount=True
    ),
    Design(
        "10 subjects, 70% of 24 images, counterbalanced",
        10,
        (10, 14),
        (3,),
        8,
        seen=0.7,
        reversed_labels=True,
    ),
    # The test was mended after running the designs above. These two were fixed before their first run.
    Design("12 subjects who each see half of 30 images in 3 classes", 12, (10, 10, 10), (2,), 6, seen=0.5),
    Design("2 subjects who each see 80% of 20 images, heavy tails", 2, (8, 12), seen=0.8, heavy_tails=True),
]


def cells(n_sets: int = 400, designs: list[Design] = DESIGNS) -> list[Cell]:
    found = []
    for number, design in enumerate(designs):
        rng = np.random.default_rng([7, number])
        null = np.sum([_rejects(design, 0.0, seed, rng) for seed in range(n_sets)], axis=0)
        found.append(Cell(TEST, design.name, "false positives", int(null[0]), n_sets))
        if design.beside_cluster_test:
            found.append(Cell(TEST, design.name, "false positives", int(null[1]), n_sets, "subjects only"))
        n_planted = n_sets // 4
        hits = sum(_rejects(design, 0.5, seed, rng)[0] for seed in range(n_planted))
        found.append(Cell(TEST, design.name, "power", int(hits), n_planted))
    return found


def _rejects(design: Design, effect: float, seed: int, rng: np.random.Generator) -> tuple[bool, bool]:
    """By the test over images, and by the cluster test alone. `effect` is in SDs over the images."""
    classes = np.arange(len(design.counts)).repeat(design.counts)
    repeats = np.resize(design.repeats, len(design.counts))[classes]
    shape = (len(classes), design.n_sensors, 1)
    patterns = rng.standard_t(3, shape) / np.sqrt(3) if design.heavy_tails else rng.normal(size=shape)
    codes = rng.normal(size=(len(design.counts), *shape[1:]))
    patterns += (
        effect
        * (np.linspace(-1.5, 1.5, len(codes))[:, None, None] * codes[0] if design.amount else codes)[classes]
    )
    courses = patterns * np.array([0, 0.7, 1, 0.7])
    names = pd.Series(classes, dtype=float if design.amount else "str")
    labels, recordings = [], []
    for subject in range(design.n_subjects):
        own = np.sort(rng.permutation(len(classes))[: round(design.seen * len(classes))])
        shown = own.repeat(repeats[own])
        flipped = design.reversed_labels and subject % 2
        labels.append((names.map({"0": "1", "1": "0"}) if flipped else names)[own])
        recordings.append((courses[shown] + rng.normal(size=(len(shown), design.n_sensors, _N_TIMES)), shown))
    orders = image_orders(labels, _N_PERMUTATIONS, [seed])
    scores = [image_scores(*each, own, next(orders)) for each, own in zip(recordings, labels, strict=True)]
    by_images = bool(over_images(scores).p.min() <= ALPHA)
    return by_images, design.beside_cluster_test and not effect and _by_subjects(recordings, names, seed)


def _by_subjects(recordings: list[tuple[Array, Array]], names: pd.Series, seed: int) -> bool:
    """All subjects have the same trials, so they are decoded end to end in time."""
    shown = pd.Series(recordings[0][1])
    target = to_target(shown.map(names).rename("label"))
    split = hold_out_images(target, stratified_splits([target], 5)["label"], shown, names, 5, 0)
    assert split is not None
    data = np.concatenate([data for data, _ in recordings], axis=2)
    scores = Decoders(data, {"label": target.values}, split.folds).scores_by_fold()["label"].mean(axis=0)
    effects = less_skew_bias(scores.reshape(-1, _N_TIMES) - target.chance)
    return bool(cluster_test(effects, _N_PERMUTATIONS, seed).min() <= ALPHA)
