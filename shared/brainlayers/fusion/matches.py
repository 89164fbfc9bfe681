"""Matching every ROI and layer with the recordings. Each layer is read once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.limits import require_memory
from brainlayers.core.parallel import spread
from brainlayers.fusion.courses import Course, plain_course, weighted_course
from brainlayers.fusion.inference import relabelled_fits
from brainlayers.fusion.ranks import unit_ranks
from brainlayers.fusion.recordings import Recordings
from brainlayers.fusion.settings import FusionSettings
from brainlayers.fusion.targets import Target
from brainlayers.networks.layer_store import Layer, LayerStore
from brainlayers.rsa.permutation import draw_orders
from brainlayers.rsa.rdms import layer_rdms
from brainlayers.rsa.ridge import ChannelRidge, draw_splits
from brainlayers.rsa.scoring import MIN_OBJECTS_FITTED
from brainlayers.rsa.settings import RidgeSettings
from brainlayers.rsa.weighted import require_ridge_memory
from brainlayers.stats.bootstrap import object_counts

_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Match:
    target: Target
    plain: Course
    weighted: Course | None = None
    weighted_z: Array | None = None
    """times × orders of the objects, the true one first."""


class Matcher:
    """The samples, folds and relabellings that all targets share, so that their matches can be compared."""

    def __init__(
        self, recordings: Recordings, settings: FusionSettings, ridge: RidgeSettings, *, centre: bool
    ) -> None:
        self._recordings, self._settings, self._ridge, self._centre = recordings, settings, ridge, centre
        n, seed = len(recordings.objects), settings.seed
        self.counts = object_counts(n, settings.bootstraps, seed)
        self.splits = draw_splits(n, ridge.folds, ridge.repeats, seed)
        self.orders = draw_orders(np.zeros(n), settings.permutations, seed)
        self._weighted_orders = draw_orders(np.zeros(n), settings.weighted_permutations, seed)
        self.group = unit_ranks(recordings.rdms).mean(axis=0)
        """times × pairs: the mean of the subjects' ranks."""

    def match_all(
        self, targets: Sequence[Target], models: Sequence[LayerStore]
    ) -> tuple[list[Match], list[str]]:
        """The matches of `targets` and then of the layers of `models`, and notes on what was left out."""
        stimuli = list(self._recordings.shown.index)
        layers = [(store.model, layer) for store in models for layer in store.layers(stimuli)]
        self._require_memory(len(targets), layers)
        jobs: list[Target | tuple[str, Layer]] = [*targets, *layers]
        results = spread(self._match, jobs, "Matching over time")
        notes = [note for _, own in results for note in own]
        if layers and self._settings.weighted and len(self._recordings.objects) < MIN_OBJECTS_FITTED:
            notes.append(f"Weighted matches have no intervals, which need {MIN_OBJECTS_FITTED} objects.")
        return [match for match, _ in results if match], notes

    def _match(self, job: Target | tuple[str, Layer]) -> tuple[Match | None, list[str]]:
        recorded, seed, rdms, notes = self._recordings.rdms, self._settings.seed, None, []
        if isinstance(job, Target):
            target = job
        else:
            object_of = pd.Index(self._recordings.objects).get_indexer(self._recordings.shown)
            rdms = layer_rdms(job[1].blocks(_BLOCK_VALUES), object_of, centre=self._centre)
            target = Target("", job[0], job[1].name, rdms.unweighted, rdms.unweighted)
            if rdms.n_dropped:
                notes.append(f"{target}: {rdms.n_dropped} units were left out, because they are not finite.")
        if target.obstacle:
            return None, [f"{target} was left out, because {target.obstacle}."]
        if missing := np.isnan(target.rdm).sum():
            notes.append(f"{target} lacks {missing} of {len(target.rdm)} pairs, and is matched on the rest.")
        if not target.reliable:
            notes.append(
                f"{target} has no reliable RDM of its own, so it gets no latency, even if it matches."
            )
        plain = plain_course(target.rdm, recorded, self.counts, seed)
        if rdms is None or not self._settings.weighted:
            return Match(target, plain), notes
        ridge = ChannelRidge(rdms.channels, self.splits, rdms.plain if self._ridge.whole_layer else None)
        weighted = weighted_course(ridge, self.splits, recorded, self.counts, seed)
        return Match(
            target, plain, weighted, relabelled_fits(self.group, ridge, self._weighted_orders)
        ), notes

    def _require_memory(self, n_others: int, layers: Sequence[tuple[str, Layer]]) -> None:
        n_subjects, n_times, _ = self._recordings.rdms.shape
        settings, n_targets = self._settings, n_others + len(layers)
        for model, layer in layers:
            require_ridge_memory(len(self._recordings.objects), layer.shape[0], f"{model}'s {layer.name}")
        kept = (16 * n_subjects + 24) * settings.bootstraps + 16 * settings.permutations
        # One layer's fit holds a few copies of the RDMs, and its predictions for each division into folds.
        fitting = (80 + 8 * self._ridge.repeats) * self._recordings.rdms.size * settings.weighted
        require_memory(
            n_targets * n_times * kept + fitting,
            f"Matching {n_targets} ROIs and layers at {n_times} times",
            "Use fewer times or layers, or in fuse_modalities lower bootstraps or turn off weighted.",
        )
