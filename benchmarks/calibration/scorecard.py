"""Calibration of the intervals of the scorecard's fit and gain, on simulated hierarchies.

Three areas read the three layers of a network, each subject with preferences of their own. Seeds differ in
how well they copy that network. An interval's target is the mean score over all the data sets of its design.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.calibration.cells import Cell
from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import correlation_rdm, layer_rdms
from brainlayers.numerics.rdms.scoring import bootstrap_fitted_scores, bootstrap_scores, whole
from brainlayers.numerics.stats.bootstrap import object_counts
from brainlayers.numerics.weighting.ceilings import sampled_ceilings
from brainlayers.numerics.weighting.ridge import ChannelRidge, draw_splits, held_out_pairs
from brainlayers.numerics.weighting.weighted import ridge_folds
from brainlayers.report.scorecard.estimates import (
    ModelScore,
    estimate_gain,
    estimate_share,
    fit_share,
)

_LEVELS = np.arange(3)
_LAYER = (8, 3)


@dataclass(frozen=True)
class Design:
    n_objects: int
    n_subjects: int
    n_seeds: int
    weighted: bool

    def __str__(self) -> str:
        measure = "weighted" if self.weighted else "unweighted"
        return f"{self.n_objects} objects, {self.n_subjects} subjects, seeds: {self.n_seeds}, {measure}"


DESIGNS = (Design(20, 2, 1, True), Design(40, 5, 1, True), Design(24, 6, 3, False), Design(40, 15, 1, False))


def cells(n_sets: int = 400) -> list[Cell]:
    # A weighted data set costs five times as much.
    return [cell for own in DESIGNS for cell in design_cells(own, n_sets // 2 if own.weighted else n_sets)]


def design_cells(design: Design, n_sets: int) -> Iterator[Cell]:
    found = defaultdict(list)
    for seed in range(n_sets):
        for name, estimate in _trial(design, seed).items():
            found[name].append((estimate.score, estimate.low, estimate.high))
    for name, estimates in found.items():
        scores, low, high = np.transpose(estimates)
        covered = int(np.sum((low <= scores.mean()) & (scores.mean() <= high)))
        yield Cell("The scorecard's intervals", f"{design}, {name}", "coverage", covered, n_sets)


def _trial(design: Design, seed: int) -> dict[str, ModelScore]:
    rng, n = np.random.default_rng([design.n_objects, design.n_subjects, seed]), design.n_objects
    layers = rng.normal(size=(len(_LEVELS), n, *_LAYER)) + rng.normal(0, 0.7, (n, *_LAYER))
    layers *= rng.lognormal(0, 0.5, (*layers.shape[:3], 1))  # Each channel has outlying objects of its own.
    brains = [_area(layers, np.eye(3)[level], design, rng) for level in _LEVELS]
    # A design with one seed describes that network, which is then the same in every data set.
    blurs = rng.lognormal(-1, 0.5 * (design.n_seeds > 1), design.n_seeds)
    networks = [layers + rng.normal(0, blur, layers.shape) for blur in blurs]
    # The twin's layers are all equally like each area, so that they tie for the best.
    networks.append(layers.mean(axis=0) + rng.normal(size=layers.shape))
    scores, ceilings = _scores(networks, brains, design.weighted, seed)
    shares = np.array([fit_share(own, ceilings) for own in scores])
    return {
        "fit": estimate_share(shares[:-1], n),
        "fit of tied layers": estimate_share(shares[-1:], n),
        "training gain": estimate_gain(shares[:-1], shares[-1:], n),
    }


def _area(layers: Array, typical: Array, design: Design, rng: np.random.Generator) -> Array:
    """subjects × pairs."""
    rdms = []
    for _ in range(design.n_subjects):
        gains = (0.6 + 0.6 * typical) * rng.lognormal(0, 0.5, len(typical))
        patterns = np.hstack(list(layers * gains[:, None, None, None])).reshape(design.n_objects, -1)
        rdms.append(correlation_rdm(patterns + rng.standard_t(4, patterns.shape), centre=True))
    return np.array(rdms)


def _scores(networks: list[Array], brains: list[Array], weighted: bool, seed: int) -> tuple[Array, Array]:
    """networks × ROIs × layers × subjects × samples, and the ceilings, as `fit_rsa` stores them."""
    n = networks[0].shape[1]
    counts, splits = object_counts(n, 200, seed), draw_splits(n, 5, 5, seed)
    rdms = [layer_rdms([layer], np.arange(n)) for network in networks for layer in network]
    if weighted:
        folds = [ridge_folds(ChannelRidge(own.channels, splits, own.plain), splits, brains) for own in rdms]
        scored = [bootstrap_fitted_scores(area, counts) for area in zip(*folds, strict=True)]
    else:
        scored = [
            bootstrap_scores([whole(own.unweighted, brain) for own in rdms], counts) for brain in brains
        ]
    test_sets = held_out_pairs(splits) if weighted else [np.arange(brains[0].shape[1])]
    ceilings = np.array([sampled_ceilings(brain, None, test_sets, counts).upper_samples for brain in brains])
    scores = np.array([np.dstack([area.by_subject, area.resampled]) for area in scored])
    return np.array(np.split(scores, len(networks), axis=1)), ceilings
