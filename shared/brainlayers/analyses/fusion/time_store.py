"""The store of `import_time_rdms`: a study's own RDMs over time, checked and labelled."""

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.fusion.recordings import Recordings, relabelled, require_room
from brainlayers.core.store import Store, StoreWriter
from brainlayers.numerics.rdms.distances import object_rdm
from brainlayers.study.files.stimuli import require_listed

KIND = "time_rdms"
NAME = "time_rdms.zarr"


def write_time_rdms(store: StoreWriter, rdms: xr.DataArray, notes: list[str]) -> None:
    """`rdms` is subject × time × stimulus × other_stimulus."""
    store.write("rdms", xr.Dataset({"rdms": rdms}))
    store.attrs["notes"] = notes


def from_store(store: Store, stimuli: pd.DataFrame, seed: int, *, shuffle: bool = False) -> Recordings:
    """The RDMs over objects. `shuffle` relabels each subject's at random."""
    given = store.read("rdms")["rdms"]
    require_listed(given["stimulus"].values, stimuli.index)
    shown, subjects = stimuli["object"][given["stimulus"].values], list(given["subject"].values)
    object_of, objects = pd.factorize(shown, sort=True)
    require_room(len(subjects), given.sizes["time"], len(objects))
    rdms = []
    for subject, over_time in zip(subjects, given.values, strict=True):
        own = relabelled(object_of, len(objects), subject, seed) if shuffle else object_of
        rdms.append(np.array([object_rdm(rdm, own, len(objects)) for rdm in over_time], np.float32))
    table, notes = pd.DataFrame({"subject": subjects}), store.attrs["notes"]
    return Recordings(list(objects), shown, given["time"].values, np.array(rdms), None, table, [], notes)
