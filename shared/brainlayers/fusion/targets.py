"""The RDMs that the recordings are matched with: each ROI's and each layer's, from the store of `fit_rsa`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.core.store import Store
from brainlayers.rsa.rdms import condensed, varies
from brainlayers.rsa.scoring import mean_of, standard_ranks, standardised


@dataclass(frozen=True)
class Targets:
    labels: pd.DataFrame
    """`roi`, `model` and `layer`, empty where they do not apply. The ROIs come first."""
    rdms: Array
    """targets × pairs. An ROI's is the mean of its subjects' ranks."""
    unranked: Array
    """The same, but an ROI's is the mean of its subjects' z-scores."""
    reliable: Array
    """False for an ROI whose subjects or halves do not agree, on which `fit_rsa` ranks no layer."""
    notes: list[str]

    @property
    def n_rois(self) -> int:
        return int((self.labels["roi"] != "").sum())


def measured_objects(rsa: Store) -> list[str]:
    """The objects that have a distance in some ROI."""
    rdms = rsa.read("brain_rdms")["rdms"]
    known = np.isfinite(rdms.values).any(axis=0).sum(axis=1) > 1
    return rdms["object"].values[known].tolist()


def read_targets(rsa: Store, objects: Sequence[str]) -> Targets:
    if "model_rdms" not in rsa:
        raise InputError(f"{rsa.path} holds no layers. Fusion needs the study under run.rsa, with images.")
    brain, models, rois = rsa.read("brain_rdms"), rsa.read("model_rdms"), rsa.table("rois")
    measured, modelled = _pairs(brain, objects), _pairs(models, objects)
    regions = [measured[brain["roi"].values == roi] for roi in rois["roi"]]
    rdms, unranked = (
        np.vstack([*(mean_of(scaled(own)) for own in regions), modelled])
        for scaled in (standard_ranks, standardised)
    )
    layers = list(zip(models["model"].values, models["layer"].values, strict=True))
    labels = pd.DataFrame(
        [*((roi, "", "") for roi in rois["roi"]), *(("", *names) for names in layers)],
        columns=["roi", "model", "layer"],
    )
    names = [*rois["roi"], *(f"{layer} of {model}" for model, layer in layers)]
    usable = varies(rdms)
    if not usable[: len(regions)].any() or not usable[len(regions) :].any():
        raise InputError(
            f"{rsa.path} has no ROI or no layer whose RDM varies over the objects of the epochs."
        )
    notes = [
        f"{roi} has no reliable RDM of its own, so it gets no latency, whether it matches or not."
        for roi in rois["roi"][~rois["ranked"]]
    ]
    for name, rdm, used in zip(names, rdms, usable, strict=True):
        if not used:
            notes.append(f"{name} was left out, because its RDM is constant over these objects.")
        elif missing := np.isnan(rdm).sum():
            notes.append(
                f"{name} lacks {missing} of {len(rdm)} pairs. They count as average, which lowers its match."
            )
    reliable = np.append(rois["ranked"], [True] * len(layers))
    return Targets(
        labels[usable].reset_index(drop=True), rdms[usable], unranked[usable], reliable[usable], notes
    )


def _pairs(rdms: xr.Dataset, objects: Sequence[str]) -> Array:
    return condensed(rdms["rdms"].sel(object=objects, other_object=objects).values)
