"""The preferred depth of each model in each ROI."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.numerics.depth.places import layer_places
from brainlayers.numerics.depth.preferred import Depth, preferred_depth
from brainlayers.numerics.stats.bootstrap import generalises_over

Modules = Mapping[str, Sequence[Sequence[str]]]
"""For each model, its layers' (name, module) in the order of computing."""


def model_depths(samples: xr.Dataset, modules: Modules, n_objects: int) -> Iterator[tuple[str, Depth | None]]:
    """Each model's depth, from an ROI's `samples/unweighted/roi<number>`."""
    scores = samples["scores"].transpose("entry", "subject", "sample").values
    for model in dict.fromkeys(samples["model"].values):
        own = samples["model"].values == model
        places = layer_places(modules[model])["depth"][samples["layer"].values[own]].to_numpy()
        yield model, preferred_depth(scores[own], places, n_objects)


def depth_table(samples: Mapping[str, xr.Dataset], rois: pd.DataFrame, modules: Modules) -> pd.DataFrame:
    """A row for each reliable ROI and model that has a depth. `samples` is by `<measure>/roi<number>`."""
    rows = [
        (roi, model, depth.depth, *depth.interval, generalises_over(len(depth.values)))
        for number, (roi, ranked, n_objects) in enumerate(rois[["roi", "ranked", "objects"]].to_numpy())
        if ranked and (name := f"unweighted/roi{number}") in samples
        for model, depth in model_depths(samples[name], modules, n_objects)
        if depth
    ]
    table = pd.DataFrame(rows, columns=["roi", "model", "depth", "low", "high", "interval_over"])
    return table.astype(dict.fromkeys(["depth", "low", "high"], np.float64))
