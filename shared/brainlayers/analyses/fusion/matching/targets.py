"""The RDMs that the store of `fit_rsa` offers for matching: each ROI's, and each layer's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.core.store import Store
from brainlayers.numerics.rdms.distances import condensed, square
from brainlayers.numerics.rdms.scoring import MIN_OBJECTS_FIXED, mean_of
from brainlayers.numerics.stats.ranks import standard_ranks, standardised


@dataclass(frozen=True)
class MatchTarget:
    """An ROI, or a model's layer. The names that do not apply are empty."""

    roi: str
    model: str
    layer: str
    rdm: Array
    """pairs, NaN where it has none. An ROI's is the mean of its subjects' ranks."""
    unranked: Array
    """The same, but an ROI's is the mean of its subjects' z-scores."""
    reliable: bool = True
    """False for an ROI whose subjects or halves do not agree, on which `fit_rsa` ranks no layer."""

    def __str__(self) -> str:
        return self.roi or f"{self.layer} of {self.model}"

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be matched, if it cannot."""
        n_objects = np.sum(square(np.isfinite(self.rdm)).any(axis=0))
        if 0 < n_objects < MIN_OBJECTS_FIXED:
            return f"it has {n_objects} of the recordings' objects, and a match needs {MIN_OBJECTS_FIXED}"
        if not n_objects or np.nanmin(self.rdm) == np.nanmax(self.rdm):
            return "its RDM is constant or undefined over the recordings' objects"
        return None


def stored_rois(rsa: Store, objects: Sequence[str]) -> list[MatchTarget]:
    brain, rois = rsa.read("brain_rdms"), rsa.table("rois")
    measured, targets = _pairs(brain, objects), []
    for roi, ranked in zip(rois["roi"], rois["ranked"], strict=True):
        own = measured[brain["roi"].values == roi]
        targets.append(
            MatchTarget(roi, "", "", mean_of(standard_ranks(own)), mean_of(standardised(own)), ranked)
        )
    return targets


def stored_layers(rsa: Store, objects: Sequence[str]) -> list[MatchTarget]:
    if "model_rdms" not in rsa:
        raise InputError(f"{rsa.path} holds no layers. Give the folder of the layer stores with --layers.")
    models = rsa.read("model_rdms")
    names = zip(models["model"].values, models["layer"].values, _pairs(models, objects), strict=True)
    return [MatchTarget("", model, layer, rdm, rdm) for model, layer, rdm in names]


def _pairs(rdms: xr.Dataset, objects: Sequence[str]) -> Array:
    return condensed(rdms["rdms"].reindex(object=objects, other_object=objects).values.astype(float))
