"""Predicting every voxel from every layer, on held-out objects. Each layer is read once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from brainlayers.analyses.encoding.model.correlation import column_correlations
from brainlayers.analyses.encoding.model.ridge import PENALTIES, KernelRidge
from brainlayers.analyses.encoding.model.settings import EncodingSettings
from brainlayers.analyses.encoding.model.voxels import Targets
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.networks.layer_store import Layer, LayerStore
from brainlayers.numerics.baselines import without_baselines
from brainlayers.numerics.gram import read_gram
from brainlayers.numerics.stats.shuffles import object_folds
from brainlayers.runtime.limits import require_memory
from brainlayers.runtime.parallel import spread

_BLOCK_VALUES = 2**23
_BATCH_VALUES = 2**21


@dataclass(frozen=True)
class LayerEncoding:
    model: str
    layer: str
    scores: list[Array]
    """For each of the targets' `voxels`, every voxel's mean over folds of Pearson's r."""
    influences: Array
    """`voxels` × objects: on the mean of those scores."""


def fit_models(
    models: Sequence[LayerStore], targets: Targets, settings: EncodingSettings
) -> tuple[list[LayerEncoding], list[str]]:
    """The layers that can be fitted, and notes on what was left out."""
    jobs = [(store.model, layer) for store in models for layer in store.layers(targets.stimuli)]
    n_stimuli, n_voxels = len(targets.stimuli), sum(len(voxels.units) for voxels in targets.voxels)
    require_memory(
        (4 * len(PENALTIES) + 64) * n_stimuli**2
        + (20 * n_stimuli + 8 * len(jobs)) * n_voxels
        + 8 * len(jobs) * len(targets.voxels) * targets.n_objects,
        f"Encoding {n_voxels:,} voxels over {n_stimuli:,} stimuli",
        "Use fewer stimuli, or smaller ROIs. For sensors, each time counts: lower preprocess_meg.rate.",
    )
    outcomes = spread(partial(_fit_layer, targets, settings), jobs, "Fitting layers")
    fits, notes = [fit for fit, _ in outcomes if fit], [note for _, note in outcomes if note]
    if not fits:
        raise InputError("No layer varies over the stimuli. Check run.rsa_models and the images.", *notes)
    return fits, notes


def draw_folds(object_of: Array, settings: EncodingSettings) -> Array:
    """Each stimulus's fold, shared by all images of its object."""
    objects, index = np.unique(object_of, return_inverse=True)
    return object_folds(len(objects), settings.folds, np.random.default_rng([settings.seed, 4]))[index]


def cross_validate(gram: Array, targets: Targets, settings: EncodingSettings) -> tuple[list[Array], Array]:
    """The `scores` and `influences` of a `LayerEncoding`, from the layer's stimuli × stimuli.

    Each fold has its own correlation. Pooled predictions would carry their training means, which are low
    where the held-out responses are high, and so give an unrelated layer a negative score.
    """
    scores = [np.zeros(0)] * len(targets.voxels)
    influences = np.zeros((len(scores), targets.n_objects))
    by_design = defaultdict(list)
    for index, voxels in enumerate(targets.voxels):
        by_design[voxels.rows.tobytes(), voxels.baselines is None or voxels.baselines.tobytes()].append(index)
    for members in by_design.values():
        rows, baselines = targets.voxels[members[0]].rows, targets.voxels[members[0]].baselines
        object_of, own = targets.object_of[rows], gram[np.ix_(rows, rows)]
        fold_of, step = draw_folds(object_of, settings), max(1, _BATCH_VALUES // len(rows))
        # Small ROIs, or the sensors at many times, are fitted together.
        together = np.hstack([targets.voxels[index].responses for index in members])
        sizes = np.array([len(targets.voxels[index].units) for index in members])
        member_of, n_folds, found = np.repeat(members, sizes), fold_of.max() + 1, np.zeros(sizes.sum())
        for test in (fold_of == fold for fold in range(n_folds)):
            ridge = KernelRidge(own, object_of, ~test, baselines)
            for batch in (np.s_[start : start + step] for start in range(0, len(found), step)):
                responses = together[:, batch]
                predicted = ridge.predict(responses[~test])
                if baselines is not None and baselines.size:
                    responses = without_baselines(responses, baselines, ~test)
                r, objects, sway = column_correlations(predicted, responses[test], object_of[test])
                found[batch] += r / n_folds
                owners, starts = np.unique(member_of[batch], return_index=True)
                influences[np.ix_(owners, objects)] += np.add.reduceat(sway, starts, axis=1).T
        influences[members] /= n_folds * sizes[:, None]
        for index, part in zip(members, np.split(found, np.cumsum(sizes)[:-1]), strict=True):
            scores[index] = part
    return scores, influences


def _fit_layer(
    targets: Targets, settings: EncodingSettings, job: tuple[str, Layer]
) -> tuple[LayerEncoding | None, str]:
    model, layer = job
    gram, _, n_dropped = read_gram(layer.blocks(_BLOCK_VALUES))
    name = f"{model}, {layer.name}"
    if not gram.any():
        return None, f"{name}: left out, because it responds alike to all stimuli."
    note = f"{name}: {n_dropped} units were left out, because they are not finite." if n_dropped else ""
    return LayerEncoding(model, layer.name, *cross_validate(gram, targets, settings)), note
