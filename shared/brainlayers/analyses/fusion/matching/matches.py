"""Matching every ROI and layer with the recordings. Each layer is read once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brainlayers.analyses.fusion.matching.courses import Course, plain_course, weighted_course
from brainlayers.analyses.fusion.matching.inference import relabelled_fits
from brainlayers.analyses.fusion.matching.settings import FusionSettings
from brainlayers.analyses.fusion.matching.targets import MatchTarget
from brainlayers.analyses.fusion.recordings import Recordings
from brainlayers.core.arrays import Array
from brainlayers.matching.settings import RidgeSettings
from brainlayers.networks.layer_store import Layer, LayerStore
from brainlayers.numerics.rdms.distances import layer_rdms
from brainlayers.numerics.rdms.permutation import draw_orders
from brainlayers.numerics.rdms.scoring import MIN_OBJECTS_FITTED
from brainlayers.numerics.stats.bootstrap import object_counts
from brainlayers.numerics.stats.ranks import unit_ranks
from brainlayers.numerics.weighting.ridge import ChannelRidge, draw_splits
from brainlayers.numerics.weighting.weighted import require_ridge_memory
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.parallel import spread

_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Match:
    target: MatchTarget
    plain: Course
    weighted: tuple[Course, Array] | None = None
    """With its z, as times × orders of the objects, the true one first."""


class Matcher:
    """The samples, folds and relabellings that all targets share, so that their matches can be compared."""

    def __init__(
        self, recordings: Recordings, settings: FusionSettings, ridge: RidgeSettings, *, centre: bool
    ) -> None:
        self.recordings, self.settings, self._ridge, self._centre = recordings, settings, ridge, centre
        n, seed = len(recordings.objects), settings.seed
        self.counts = object_counts(n, settings.bootstraps, seed)
        self.splits = draw_splits(n, ridge.folds, ridge.repeats, seed)
        self.orders = draw_orders(np.zeros(n), settings.permutations, seed)
        self._weighted_orders = draw_orders(np.zeros(n), settings.weighted_permutations, seed)
        self.group = unit_ranks(recordings.rdms).mean(axis=0)
        """times × pairs: the mean of the subjects' ranks."""

    def match_all(
        self, targets: Sequence[MatchTarget], models: Sequence[LayerStore]
    ) -> tuple[list[Match], list[str]]:
        """The matches of `targets` and then of the layers of `models`, and notes on what was left out."""
        stimuli = list(self.recordings.shown.index)
        layers = [(store.model, layer) for store in models for layer in store.layers(stimuli)]
        self._require_memory(len(targets), layers)
        jobs: list[MatchTarget | tuple[str, Layer]] = [*targets, *layers]
        results = spread(self._match, jobs, "Matching over time")
        notes = [note for _, own in results for note in own]
        if layers and self.settings.weighted and len(self.recordings.objects) < MIN_OBJECTS_FITTED:
            notes.append(f"Weighted matches have no intervals, which need {MIN_OBJECTS_FITTED} objects.")
        return [match for match, _ in results if match], notes

    def _match(self, job: MatchTarget | tuple[str, Layer]) -> tuple[Match | None, list[str]]:
        recorded, seed, rdms, notes = self.recordings.rdms, self.settings.seed, None, []
        if isinstance(job, MatchTarget):
            target = job
        else:
            object_of = pd.Index(self.recordings.objects).get_indexer(self.recordings.shown)
            rdms = layer_rdms(job[1].blocks(_BLOCK_VALUES), object_of, centre=self._centre)
            target = MatchTarget("", job[0], job[1].name, rdms.unweighted, rdms.unweighted)
            if rdms.n_dropped:
                notes.append(f"{target}: {rdms.n_dropped} units were left out, because they are not finite.")
        if target.obstacle:
            return None, [f"{target} was left out, because {target.obstacle}."]
        if missing := np.isnan(target.rdm).sum():
            notes.append(f"{target} lacks {missing} of {len(target.rdm)} pairs, and is matched on the rest.")
        if not target.reliable:
            notes.append(f"{target} has no reliable RDM of its own, so its match is not tested.")
        plain = plain_course(target.rdm, recorded, self.counts, seed)
        if rdms is None or not self.settings.weighted:
            return Match(target, plain), notes
        ridge = ChannelRidge(rdms.channels, self.splits, rdms.plain if self._ridge.whole_layer else None)
        weighted = weighted_course(ridge, self.splits, recorded, self.counts, seed)
        z = relabelled_fits(self.group, ridge, self._weighted_orders)
        return Match(target, plain, (weighted, z)), notes

    def _require_memory(self, n_others: int, layers: Sequence[tuple[str, Layer]]) -> None:
        n_subjects, n_times, _ = self.recordings.rdms.shape
        settings, n_targets = self.settings, n_others + len(layers)
        for model, layer in layers if settings.weighted else ():
            require_ridge_memory(len(self.recordings.objects), layer.shape[0], f"{model}'s {layer.name}")
        kept = (16 * n_subjects + 24) * settings.bootstraps + 16 * settings.permutations
        # One layer's fit holds a few copies of the RDMs, and its predictions for each division into folds.
        fitting = (80 + 8 * self._ridge.repeats) * self.recordings.rdms.size * settings.weighted
        require_memory(
            n_targets * n_times * kept + fitting,
            f"Matching {n_targets} ROIs and layers at {n_times} times",
            "Use fewer times or layers, or in fuse_modalities lower bootstraps or turn off weighted.",
        )
