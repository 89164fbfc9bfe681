"""How long each feature's code lasts in the models, beside how long it lasts in the brain."""

from collections.abc import Sequence

import pandas as pd
import xarray as xr

from brainlayers.core.store import Store, StoreWriter
from brainlayers.meg.decoding_store import DecodingStore
from brainlayers.study.files.tables import column_name

_MEASURES = ["squareness", "brain_squareness"]


def write_persistence(
    store: StoreWriter, brain: DecodingStore, models: Sequence[Store], compared: pd.DataFrame
) -> dict[str, dict[str, float]]:
    """Store the matrices and squareness of the `compared` pairs of `model` and `feature` that have them.

    Returns each model's mean squareness, and the brain's over the same features.
    """
    by_name = {model.attrs["model"]: model for model in models}
    # A brain's features keep the capitals that the user gave them.
    of_brain = {column_name(feature): metrics for feature, metrics in brain.attrs["metrics"].items()}
    rows = []
    for name, feature in compared[["model", "feature"]].to_numpy():
        both = by_name[name].attrs["metrics"][name][feature], of_brain[feature]
        if None not in (values := [metrics.get("squareness") for metrics in both]):
            rows.append((name, feature, *values))
    table = pd.DataFrame(rows, columns=["model", "feature", *_MEASURES])
    store.write_table("squareness", table)
    if table.empty:
        return {}
    by_model = {str(name): own for name, own in table.groupby("model", sort=False)}
    effects = [
        _less_chance(by_name[name].read("layers"), "over_time", own["feature"])
        for name, own in by_model.items()
    ]
    store.write(
        "models", xr.concat(effects, pd.Index(list(by_model), name="model", dtype=object), join="outer")
    )
    scores = brain.read("generalization").assign(chance=brain.read("stimulus")["chance"])
    scores["feature"] = [column_name(feature) for feature in scores["feature"].values]
    store.write("brain", _less_chance(scores, "scores", table["feature"]))
    return {name: {key: own[key].mean() for key in _MEASURES} for name, own in by_model.items()}


def _less_chance(results: xr.Dataset, variable: str, features: pd.Series) -> xr.Dataset:
    chosen = results.sel(feature=list(features.unique()))
    return xr.Dataset({"effects": chosen[variable] - chosen["chance"]})
