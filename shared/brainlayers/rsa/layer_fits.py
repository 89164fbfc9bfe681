"""Fitting every layer of every model to every ROI. Each layer is read once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.limits import require_memory
from brainlayers.core.parallel import spread
from brainlayers.networks.layer_store import Layer, LayerStore
from brainlayers.rsa.brain import Brain
from brainlayers.rsa.lbfgs import UnitSample, draw_sides, holds_out_images, lbfgs_folds
from brainlayers.rsa.rdms import layer_rdms, varies
from brainlayers.rsa.ridge import MIN_OBJECTS_RIDGE, ChannelRidge, draw_splits, held_out_pairs
from brainlayers.rsa.scoring import Fold
from brainlayers.rsa.settings import RsaSettings
from brainlayers.rsa.weighted import null_orders, permuted_fits, require_ridge_memory, ridge_folds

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
    folds: list[list[Fold]] = field(default_factory=list)
    """For each ROI, the weighted fit's held-out predictions; empty with too few objects."""
    permuted: dict[str, Array] = field(default_factory=dict)
    """For each permutation test, ROIs × (1 + permutations) statistics."""


class Fitter:
    """The folds, draws and permutations that all layers share, so that their scores can be compared."""

    def __init__(self, brain: Brain, settings: RsaSettings) -> None:
        self._brain, self._settings = brain, settings
        design, n, seed = brain.design, len(brain.design.objects), settings.seed
        self.fit = settings.fit if n >= MIN_OBJECTS_RIDGE else None
        self.held_out = "objects"
        self.test_sets: list[Array] = []
        """The pairs of each fold's held-out objects."""
        if self.fit == "ridge":
            self._splits = draw_splits(n, settings.ridge.folds, settings.ridge.repeats, seed)
            self._orders = (
                null_orders(n, design.categories, settings.permutations, seed)
                if settings.permutations
                else {}
            )
            self.test_sets = held_out_pairs(self._splits)
        elif self.fit == "lbfgs":
            self._draws = draw_sides(design, brain.regions, settings.lbfgs, seed)
            if holds_out_images(design, brain.regions, settings.lbfgs):
                self.held_out = "images"
            else:
                self.test_sets = [test.pairs for _, test in self._draws]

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
        fit = LayerFit(model, layer.name, rdms.unweighted, rdms.n_dropped, rdms.gram)
        if self.fit == "lbfgs" and varies(fit.rdm):
            fit.folds.extend(
                lbfgs_folds(
                    units.draws(), self._draws, design, lbfgs.iterations, centre=self._settings.centre
                )
            )
        elif self.fit == "ridge" and varies(fit.rdm):
            ridge = ChannelRidge(
                rdms.channels, self._splits, rdms.plain if self._settings.ridge.whole_layer else None
            )
            brains = [region.rdms for region in self._brain.regions]
            fit.folds.extend(ridge_folds(ridge, self._splits, brains))
            fit.permuted.update({name: permuted_fits(ridge, brains, o) for name, o in self._orders.items()})
        return fit

    def _require_memory(self, jobs: list[tuple[str, Layer]]) -> None:
        design, settings = self._brain.design, self._settings
        for model, layer in jobs:
            require_ridge_memory(len(design.objects), layer.shape[0], f"{model}'s {layer.name}")
        n_cells = sum(region.rdms.size for region in self._brain.regions)
        # What is kept of each layer: its predictions, in units of whole RDMs, and its bootstrap scores.
        kept = settings.lbfgs.draws if self.fit == "lbfgs" else settings.ridge.repeats
        n_subjects = max(len(region.rdms) for region in self._brain.regions)
        sampled = settings.lbfgs.draws * settings.lbfgs.features * len(design.stimuli) * (self.fit == "lbfgs")
        scoring = 250 * max(region.rdms.size for region in self._brain.regions)
        require_memory(
            len(jobs) * (4 * kept * n_cells + 64 * n_subjects * settings.bootstraps) + 8 * sampled + scoring,
            f"Comparing {len(jobs)} layers over {len(design.objects)} objects",
            "Choose fewer models, layers or ROIs, or group the images into objects in stimuli.tsv.",
        )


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
