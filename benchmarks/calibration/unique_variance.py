"""Calibration of unique and shared variance, on simulated brains in which the nuisance models truly are."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.calibration.cells import Cell
from brainlayers.analyses.rsa.unique_nuisance import Nuisance
from brainlayers.analyses.rsa.unique_variance import Shared, semipartial_scores, shared_variance
from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import correlation_rdm, pair_objects
from brainlayers.numerics.rdms.scoring import bootstrap_scores, whole
from brainlayers.numerics.stats.bootstrap import Scores, object_counts
from brainlayers.numerics.stats.significance import ALPHA

_UNIQUE, _SHARED = "A layer explains variance beyond the nuisance models", "Two models share variance"
_VOXELS = 80


@dataclass(frozen=True)
class Design:
    name: str
    n_objects: int
    n_subjects: int
    noise: float
    n_pixels: int = 10
    """With few, the pixels' RDM is far from normal, and ranks bend its relation to the others most."""
    animacy: float = 0.0
    """Its strength in the brain and in the layer."""
    copy_noise: float = 0.7
    """The part of the layer that is not the nuisance."""
    centre: bool = True


DESIGNS = (
    Design("20 objects, 1 subject", 20, 1, 0.7),
    Design("40 objects, 10 subjects, with animacy", 40, 10, 1.5, animacy=1),
    Design("92 objects, 5 subjects, little noise, 3 pixels", 92, 5, 0.3, 3, 0.7, 0.4),
    Design("24 objects, 3 subjects, strong animacy", 24, 3, 0.8, 20, 2),
    Design("60 objects, 6 subjects, not centred", 60, 6, 1, 6, 1, centre=False),
    Design("120 objects, 1 subject, a near copy of the nuisance", 120, 1, 0.5, 30, 0.5, 0.2),
    Design("32 objects, 15 subjects, weak animacy", 32, 15, 1.2, 5, 0.5, 0.5),
    Design("72 objects, 2 subjects, strong animacy, not centred", 72, 2, 0.6, 15, 2, 0.4, centre=False),
    Design("80 objects, 1 subject, 4 pixels", 80, 1, 0.5, 4, 1.2, 0.3),
)
# Committed before they were first run.
FRESH_DESIGNS = (
    Design("48 objects, 1 subject, 7 pixels", 48, 1, 0.6, 7, 1, 0.4),
    Design("64 objects, 8 subjects, 16 pixels", 64, 8, 0.7, 16, 1.5, 0.3),
)


def cells(n_sets: int = 400) -> list[Cell]:
    return [cell for design in DESIGNS + FRESH_DESIGNS for cell in design_cells(design, n_sets)]


def design_cells(design: Design, n_sets: int) -> Iterator[Cell]:
    name = f"{design.name} (fresh)" if design in FRESH_DESIGNS else design.name
    unique, shared = zip(*(_trial(design, seed) for seed in range(n_sets)), strict=True)
    null, planted = np.sum([scores.p_above_zero() <= ALPHA for scores in unique], axis=0).tolist()
    yield Cell(_UNIQUE, name, "false positives", null, n_sets)
    yield Cell(_UNIQUE, name, "power", planted, n_sets)
    target = np.mean([scores.mean[1] for scores in unique])
    covered = sum(bool(low <= target <= high) for low, high in (scores.interval()[1] for scores in unique))
    yield Cell("Unique variance's interval", name, "coverage", covered, n_sets)
    apart, outside, together = zip(*shared, strict=True)
    for case, found in {"each fits on its own": apart, "one does not fit": outside}.items():
        yield Cell(_SHARED, f"{name}, {case}", "false positives", sum(f.p <= ALPHA for f in found), n_sets)
    yield Cell(_SHARED, name, "power", sum(found.p <= ALPHA for found in together), n_sets)
    target = np.mean([found.shared for found in together])
    covered = sum(bool(found.low <= target <= found.high) for found in together)
    yield Cell("Shared variance's interval", name, "coverage", covered, n_sets)


def _trial(design: Design, seed: int) -> tuple[Scores, list[Shared]]:
    """The brain holds pixels, animacy and `more`. A layer that holds only the first two is the null."""
    rng, n = np.random.default_rng([design.n_objects, seed]), design.n_objects
    pixels = rng.normal(size=(n, design.n_pixels)) * rng.lognormal(0, 0.3, (n, 1))
    more, unseen = rng.normal(size=(2, n, 8))
    animate = np.arange(n) % 3 == 0

    def read(source: Array) -> Array:
        """Units that keep the source's geometry, as a rotation does."""
        rotation = np.linalg.qr(rng.normal(size=(_VOXELS, source.shape[1]))).Q
        return source @ rotation.T * np.sqrt(_VOXELS / source.shape[1])

    def rdm(patterns: Array, noise: float = 0) -> Array:
        return correlation_rdm(patterns + noise * rng.standard_t(5, patterns.shape), centre=design.centre)

    def plain() -> Array:
        return read(pixels) + design.animacy * read(animate[:, None] - 0.5)

    # One subject's interval is over objects alone, so that subject is the same in every data set.
    spread = 0.2 * (design.n_subjects > 1)
    brain = np.array(
        [
            rdm(plain() + rng.lognormal(-0.5, spread) * read(more), design.noise)
            for _ in range(design.n_subjects)
        ]
    )
    first, second = pair_objects(n)
    alike = 1.0 * (animate[:, None] == animate)[None]
    nuisance = [
        Nuisance(rdm(read(pixels))[None], (pixels @ pixels.T)[None], design.centre),
        Nuisance(1 - alike[:, first, second], alike, design.centre),
    ]
    copy, richer = (rdm(plain() + gain * read(more), design.copy_noise) for gain in (0, 0.7))
    counts = object_counts(n, 200, seed)
    unique = semipartial_scores(np.array([copy, richer]), nuisance, brain, counts, n)

    models = np.array([copy, rdm(read(more)), rdm(read(unseen)), rdm(plain() + read(unseen))])
    scores = bootstrap_scores([whole(model, brain) for model in models], counts)
    matched = bootstrap_scores([whole(models[3], models[:3])], counts)
    fits, between = (np.dstack([own.by_subject, own.resampled]) for own in (scores, matched))
    return unique, [shared_variance(fits[[other, 3]], between[0, other], n) for other in (1, 2, 0)]
