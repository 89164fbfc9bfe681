"""One subject's betas and the layers' RDMs, joined by object."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.searchlight.settings import SearchlightSettings
from brainlayers.analyses.searchlight.spheres import Spheres
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing
from brainlayers.core.store import Store
from brainlayers.fmri.beta_store import BetaStore
from brainlayers.fmri.bold_store import BoldStore
from brainlayers.numerics.rdms.distances import average_objects, condensed, varies
from brainlayers.numerics.rdms.permutation import MIN_OBJECTS_PERMUTED
from brainlayers.numerics.stats.shuffles import null_order
from brainlayers.study.files.stimuli import STIMULI_FILE
from brainlayers.study.response_store import ResponseStore

# Centres × pairs of objects × layers × permutations: some hours on one core.
MAX_OBJECTS = 500
MAX_PRODUCTS = 1e15


@dataclass(frozen=True)
class SubjectVolume:
    name: str
    bold: BoldStore
    spheres: Spheres
    patterns: Array
    """voxels × objects."""
    layers: pd.DataFrame
    """`model`, `layer` and `number`, which counts each model's layers from 1."""
    model_rdms: Array
    """layers × pairs."""
    rois: dict[str, Array]
    """Each a mask of the voxels."""
    notes: list[str]


def read_model_rdms(rsa: Store) -> xr.DataArray:
    if "model_rdms" not in rsa:
        raise InputError(f"{rsa.path} has no layers to search for. List the study under run.rsa.")
    return rsa.read("model_rdms")["rdms"]


def modelled_objects(responses: ResponseStore, objects: pd.Series) -> pd.Series:
    """The part of `objects`, by stimulus, that the layers' RDMs are made of: not the images set aside."""
    shown = (data["stimulus"].values for roi in responses.rois for data in responses.patterns(roi).values())
    return objects[objects.index.isin({stimulus for stimuli in shown for stimulus in stimuli})]


def read_subject(
    betas: BetaStore,
    bold: BoldStore,
    rdms: xr.DataArray,
    objects: pd.Series,
    settings: SearchlightSettings,
    *,
    centre: bool = True,
    shuffle: bool = False,
) -> SubjectVolume:
    """`objects` maps the stimuli to use to their objects.

    `centre` removes each voxel's mean over the objects, and must be as for `rdms`. `shuffle` relabels the
    objects at random.
    """
    name = betas.subject
    responses = betas.brain()
    own = objects[objects.isin(rdms["object"].values)].reindex(responses["stimulus"].values)
    object_of, names = pd.factorize(own, sort=True)
    check_objects(len(names), name)
    patterns = average_objects(responses.values, object_of, len(names))
    if shuffle:
        patterns = patterns[null_order(len(patterns), settings.seed, name)]
    if centre:
        patterns = patterns - patterns.mean(axis=0, dtype=float)
    layers, model_rdms, notes = _usable_layers(rdms.sel(object=list(names), other_object=list(names)), name)
    if missing := sorted(set(rdms["object"].values) - set(names)):
        notes.append(f"{name} has no response to {listing(missing)}.")
    spheres = Spheres(bold.grid, settings.radius_mm)
    _check_size(name, spheres, model_rdms, settings)
    rois = {roi: np.isin(responses["voxel"], betas.patterns(roi)["unit"]) for roi in betas.rois}
    return SubjectVolume(name, bold, spheres, patterns.T, layers, model_rdms, rois, notes)


def _usable_layers(rdms: xr.DataArray, subject: str) -> tuple[pd.DataFrame, Array, list[str]]:
    layers = pd.DataFrame({"model": rdms["model"].values, "layer": rdms["layer"].values})
    layers["number"] = layers.groupby("model").cumcount() + 1
    values = condensed(rdms.values).astype(float)
    usable = np.isfinite(values).all(axis=1) & varies(values)
    notes = [
        f"{row.model}, {row.layer}: left out for {subject}, because its RDM is constant or lacks some pairs."
        for row in layers[~usable].itertuples()
    ]
    if not usable.any():
        raise InputError(f"No layer can be searched for in {subject}. Check run.rsa_models.", *notes)
    return layers[usable].reset_index(drop=True), values[usable], notes


def check_objects(count: int, place: str) -> None:
    if not MIN_OBJECTS_PERMUTED <= count <= MAX_OBJECTS:
        raise InputError(
            f"A searchlight takes {MIN_OBJECTS_PERMUTED} to {MAX_OBJECTS} objects, and {place} has {count}. "
            f"Change the column `object` of {STIMULI_FILE}, or take the study out of run.searchlight."
        )


def count_centres(subject: str, spheres: Spheres, settings: SearchlightSettings) -> int:
    """Those whose spheres are large enough. None is an error."""
    n_centres = int((spheres.sizes >= settings.min_voxels).sum())
    if not n_centres:
        raise InputError(
            f"{subject}: the largest sphere of {settings.radius_mm:g} mm holds {spheres.sizes.max()} voxels, "
            f"and run_searchlight.min_voxels is {settings.min_voxels}. Raise run_searchlight.radius_mm."
        )
    return n_centres


def _check_size(subject: str, spheres: Spheres, model_rdms: Array, settings: SearchlightSettings) -> None:
    n_centres = count_centres(subject, spheres, settings)
    if (products := n_centres * model_rdms.size * settings.permutations) > MAX_PRODUCTS:
        raise InputError(
            f"{subject}: centres × pairs of objects × layers × permutations is {products:.1e}, and the limit "
            f"is {MAX_PRODUCTS:.0e}. Choose fewer models, or lower run_searchlight.permutations."
        )
