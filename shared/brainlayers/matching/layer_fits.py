"""Fitting every layer of every model to every ROI. Each layer is read once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.matching.brain import Brain, Region
from brainlayers.matching.lbfgs import UnitSample, draw_sides, holds_out_images, lbfgs_folds
from brainlayers.matching.settings import RsaSettings
from brainlayers.networks.layer_store import Layer, LayerStore
from brainlayers.numerics.rdms.distances import LayerRdms, layer_rdms, pairs_among, varies
from brainlayers.numerics.rdms.scoring import Fold, bootstrap_fitted_scores, bootstrap_scores, whole
from brainlayers.numerics.weighting.ceilings import ranks_beyond_runs
from brainlayers.numerics.weighting.ridge import MIN_OBJECTS_RIDGE, ChannelRidge, draw_splits, held_out_pairs
from brainlayers.numerics.weighting.weighted import (
    null_orders,
    permuted_fits,
    require_ridge_memory,
    ridge_folds,
)
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.parallel import spread

BOOTSTRAP_OF = {"unweighted": bootstrap_scores, "weighted": bootstrap_fitted_scores}
_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class LayerFit:
    model: str
    layer: str
    rdm: Array
    """pairs, unweighted."""
    n_dropped: int
    gram: Array
    """objects × objects."""
    folds: list[list[Fold]]
    """For each ROI, the weighted fit's held-out predictions; empty where it has too few objects."""
    permuted: dict[str, dict[int, Array]] = field(default_factory=dict)
    """For each permutation test and the number of each ROI that has it, 1 + permutations statistics."""


class _Cover:
    """The ROIs that cover one set of objects, with folds and permutations of those objects alone."""

    def __init__(self, brain: Brain, numbers: list[int], settings: RsaSettings) -> None:
        regions, categories = [brain.regions[number] for number in numbers], brain.design.categories
        self.numbers, self._objects = numbers, regions[0].has_object.sum(axis=0) > 0
        n, seed = int(self._objects.sum()), settings.seed
        self._pairs = slice(None) if self._objects.all() else pairs_among(self._objects)
        self._in_study = pairs_among(self._objects)
        self._rdms = [region.rdms[:, self._pairs] for region in regions]
        self._tested = [ranks_beyond_runs(r.tested[0], r.run_overlap)[:, self._pairs] for r in regions]
        self._splits = draw_splits(n, settings.ridge.folds, settings.ridge.repeats, seed)
        self._whole_layer = settings.ridge.whole_layer
        own = None if categories is None else categories[self._objects]
        self._orders = null_orders(n, own, settings.permutations, seed) if settings.permutations else {}
        self.test_sets = [self._in_study[pairs] for pairs in held_out_pairs(self._splits)]

    def fill(self, fit: LayerFit, layer: LayerRdms) -> None:
        """Enter these ROIs' folds and permuted statistics in `fit`."""
        plain = layer.plain[self._pairs] if self._whole_layer else None
        ridge = ChannelRidge(layer.channels[self._pairs], self._splits, plain)
        by_roi = ridge_folds(ridge, self._splits, self._rdms, keep_inner=True)
        for number, folds in zip(self.numbers, by_roi, strict=True):
            fit.folds[number] = folds if self._objects.all() else [*map(self._among_all, folds)]
        for name, orders in self._orders.items():
            statistics = permuted_fits(ridge, self._tested, orders)
            fit.permuted.setdefault(name, {}).update(zip(self.numbers, statistics, strict=True))

    def _among_all(self, fold: Fold) -> Fold:
        """`fold` with its pairs and objects numbered as in the whole study."""
        influence = np.zeros((len(fold.observed), len(self._objects)), np.float32)
        influence[:, self._objects] = fold.influence
        inner = fold.inner and (self._in_study[fold.inner[0]], fold.inner[1])
        return replace(fold, pairs=self._in_study[fold.pairs], influence=influence, inner=inner)


class Fitter:
    """The folds, draws and permutations that all layers share, so that their scores can be compared."""

    def __init__(self, brain: Brain, settings: RsaSettings) -> None:
        self._brain, self._settings = brain, settings
        design, regions = brain.design, brain.regions
        self._fitted = [n for n, region in enumerate(regions) if region.n_objects >= MIN_OBJECTS_RIDGE]
        self.fit = settings.fit if self._fitted else None
        self.held_out = "objects"
        self.test_sets: list[list[Array]] = [[] for _ in regions]
        """For each ROI, the pairs of each fold's held-out objects."""
        self._covers: list[_Cover] = []
        if self.fit == "ridge":
            alike: dict[bytes, list[int]] = {}
            for number in self._fitted:
                alike.setdefault(regions[number].has_object.any(axis=0).tobytes(), []).append(number)
            self._covers = [_Cover(brain, numbers, settings) for numbers in alike.values()]
            for cover in self._covers:
                for number in cover.numbers:
                    self.test_sets[number] = cover.test_sets
        elif self.fit == "lbfgs":
            self._draws = draw_sides(design, regions, settings.lbfgs, settings.seed)
            if holds_out_images(design, regions, settings.lbfgs):
                self.held_out = "images"
            else:
                for number in self._fitted:
                    self.test_sets[number] = [test.pairs for _, test in self._draws]

    def fit_models(self, models: Sequence[LayerStore]) -> list[LayerFit]:
        jobs = [
            (store.model, layer) for store in models for layer in store.layers(self._brain.design.stimuli)
        ]
        self._require_memory(jobs)
        return spread(self._fit_layer, jobs, "Fitting layers")

    def _fit_layer(self, job: tuple[str, Layer]) -> LayerFit:
        (model, layer), design, lbfgs = job, self._brain.design, self._settings.lbfgs
        blocks = layer.blocks(_BLOCK_VALUES)
        if self.fit == "lbfgs":
            units = UnitSample(prod(layer.shape), lbfgs, self._settings.seed)
            blocks = units.watch(blocks)
        rdms = layer_rdms(blocks, design.object_of, centre=self._settings.centre)
        no_folds: list[list[Fold]] = [[] for _ in self._brain.regions]
        fit = LayerFit(model, layer.name, rdms.unweighted, rdms.n_dropped, rdms.gram, no_folds)
        if not varies(fit.rdm):
            return fit
        if self.fit == "lbfgs":
            folds = lbfgs_folds(
                units.draws(), self._draws, design, lbfgs.iterations, centre=self._settings.centre
            )
            for number in self._fitted:
                fit.folds[number] = folds[number]
        for cover in self._covers:
            cover.fill(fit, rdms)
        return fit

    def _require_memory(self, jobs: list[tuple[str, Layer]]) -> None:
        design, settings = self._brain.design, self._settings
        for model, layer in jobs:
            require_ridge_memory(len(design.objects), layer.shape[0], f"{model}'s {layer.name}")
        n_cells = sum(region.rdms.size for region in self._brain.regions)
        # What is kept of each layer: its predictions, in units of whole RDMs, and its bootstrap scores.
        kept = settings.lbfgs.draws if self.fit == "lbfgs" else 2 * settings.ridge.repeats
        n_subjects = max(len(region.rdms) for region in self._brain.regions)
        sampled = settings.lbfgs.draws * settings.lbfgs.features * len(design.stimuli) * (self.fit == "lbfgs")
        scoring = 250 * max(region.rdms.size for region in self._brain.regions)
        require_memory(
            len(jobs) * (4 * kept * n_cells + 64 * n_subjects * settings.bootstraps) + 8 * sampled + scoring,
            f"Comparing {len(jobs)} layers over {len(design.objects)} objects",
            "Choose fewer models, layers or ROIs, or group the images into objects in stimuli.tsv.",
        )


def measure_folds(fits: Sequence[LayerFit], region: Region, number: int) -> dict[str, list[list[Fold]]]:
    """For each measure that the ROI of this `number` has scores by, each layer's folds."""
    weighted = [fit.folds[number] for fit in fits if fit.folds[number]]
    both = {"unweighted": [whole(fit.rdm, region.rdms) for fit in fits], "weighted": weighted}
    return {measure: folds for measure, folds in both.items() if folds}


def usable_fits(fits: Sequence[LayerFit]) -> tuple[list[LayerFit], list[str]]:
    """The layers that can be scored, and notes on what was left out."""
    notes = []
    for fit in fits:
        name = f"{fit.model}, {fit.layer}"
        if not varies(fit.rdm):
            notes.append(
                f"{name}: left out, because its RDM is constant or undefined, as for a silent layer."
            )
        elif missing := np.isnan(fit.rdm).sum():
            notes.append(f"{name}: {missing} pairs have no correlation, because a pattern is constant.")
        if fit.n_dropped:
            notes.append(f"{name}: {fit.n_dropped} units were left out, because they are not finite.")
    return [fit for fit in fits if varies(fit.rdm)], notes
