"""Where a layer lies in its network, and when it responds. In a recurrent network the two differ."""

import pandas as pd
import xarray as xr

from brainlayers.core.store import Store
from brainlayers.sensors.timeline import response_times


def layer_places(rsa: Store, entries: xr.Dataset) -> pd.DataFrame:
    """The `depth` and `step` of each `model` and `layer` of `entries`. A module's steps share its depth."""
    places = {}
    for model in rsa.attrs["models"]:
        layers, modules = zip(*model["modules"], strict=True)
        depths = pd.factorize(pd.Series(modules))[0]
        for layer, depth, step in zip(layers, depths, response_times(modules), strict=True):
            places[model["model"], layer] = depth, step
    names = zip(entries["model"].values, entries["layer"].values, strict=True)
    return pd.DataFrame([places[name] for name in names], columns=["depth", "step"])
