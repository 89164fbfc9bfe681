"""From a network's layers and the table of their stimuli to the contents of a result store."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.virtual_sensors.features import StimulusFeature, duplicates, make_features
from brainlayers.analyses.virtual_sensors.inference import MIN_OBJECTS, first_true, half_width
from brainlayers.analyses.virtual_sensors.layers.decoding import decode_layers
from brainlayers.analyses.virtual_sensors.layers.groups import GroupedLayers, read_network
from brainlayers.analyses.virtual_sensors.layers.readout import readout_accuracy
from brainlayers.analyses.virtual_sensors.layers.settings import ProjectionSettings
from brainlayers.core.store import StoreWriter
from brainlayers.core.trees import Metrics
from brainlayers.networks.layer_store import Layer
from brainlayers.numerics.courses.dynamics import squareness
from brainlayers.numerics.decoder.targets import target_correlations
from brainlayers.numerics.stats.significance import ALPHA

# As a share of the way from chance to a perfect score.
_LEAST_EFFECT = 0.1


def write_sensors(
    store: StoreWriter,
    model: str,
    layers: Sequence[Layer],
    table: pd.DataFrame,
    task: str,
    settings: ProjectionSettings,
    by_shape: bool = False,
) -> None:
    """`table` holds each stimulus's `object` and features, in the order of the layers' rows."""
    features, notes = make_features(table, settings.n_folds, settings.seed)
    network = read_network(layers, settings, by_shape)
    results = decode_layers(network, features, settings)
    first = first_true(results["p_above_floor"].values <= ALPHA)
    first_layers = dict(zip(results["feature"].values, np.array([*network.names, None])[first], strict=True))
    metrics = Metrics(store.attrs)
    for name, first_layer in first_layers.items():
        _enter_feature(metrics, [model, name], results.sel(feature=name), first_layer)
    if readout := _readout(network, features, task):
        metrics.enter([model, task], readout_accuracy=(readout["accuracy"], *readout["interval"]))
    else:
        notes.append(f"No read-out was refitted: there is no decodable feature '{task}' with classes.")
    store.write("layers", results)
    store.write_table("correlations", target_correlations([feature.target for feature in features]))
    store.attrs.update(
        model=model,
        n_stimuli=len(table),
        n_objects=table["object"].nunique(),
        first_layers=first_layers,
        duplicates=duplicates(features),
        readout=readout,
        notes=[*notes, *_left_out(layers, results)],
    )


def _left_out(layers: Sequence[Layer], results: xr.Dataset) -> Iterator[str]:
    for layer in layers:
        if layer.name not in results.indexes["layer"]:
            yield f"The layer {layer.name} was left out: it is the same for every stimulus, or not finite."
    for name in results["feature"][results["p_above_floor"].isnull().all("layer")].values:
        yield f"{name} has no test against its floor, and no first layer: that needs {MIN_OBJECTS} objects."


def _readout(network: GroupedLayers, features: Sequence[StimulusFeature], task: str) -> dict[str, Any] | None:
    feature = next((each for each in features if each.target.name == task and each.target.classes), None)
    if feature is None:
        return None
    target = feature.target
    by_fold = readout_accuracy(network.last_gram, target.values, feature.fold_of)
    margin = max(half_width(by_fold).item(), 3 / target.known.sum())
    return {
        "task": target.name,
        "layer": network.last,
        "accuracy": by_fold.mean(),
        "interval": (by_fold.mean() + np.array([-1, 1]) * margin).clip(0, 1),
        "chance": pd.Series(target.values[target.known]).value_counts(normalize=True).max(),
    }


def _enter_feature(metrics: Metrics, path: list[str], feature: xr.Dataset, first_layer: str | None) -> None:
    metrics.enter(path, first_layer=first_layer)
    for layer, *score in zip(
        *(feature[name].values for name in ("layer", "score", "low", "high")), strict=True
    ):
        metrics.enter([*path, "layers"], **{str(layer): tuple(score)})
    if feature.sizes["time"] > 1:
        metrics.enter(path, squareness=_squareness(feature))


def _squareness(feature: xr.Dataset) -> float:
    """Of generalization over time. It is a ratio, which is mostly noise for a feature near chance."""
    matrix, chance = feature["over_time"].values, feature["chance"].item()
    strong = matrix.diagonal().max() - chance >= _LEAST_EFFECT * (1 - chance)
    return squareness(matrix, chance) if strong and (feature["p"] <= ALPHA).any() else np.nan
