"""The toy architectures and the paper's Model 1, through the same decoder as brains and networks."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from scipy.special import stdtrit

from brainlayers.analyses.virtual_sensors.layers.results import write_sensors
from brainlayers.analyses.virtual_sensors.layers.settings import ToySettings
from brainlayers.analyses.virtual_sensors.toys import TOYS
from brainlayers.characters.design import make_conditions
from brainlayers.characters.segments import edges_by_side
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing
from brainlayers.core.store import StoreWriter
from brainlayers.core.trees import Metrics
from brainlayers.networks.layer_store import Layer
from brainlayers.numerics.courses.dynamics import linear_and_categorical, squareness
from brainlayers.numerics.decoder.folds import stratified_splits
from brainlayers.numerics.decoder.generalization import Decoders
from brainlayers.numerics.decoder.targets import to_target

EDGE_MODEL = "edges"


def displays_of(objects: pd.Series, path: Path) -> pd.DataFrame:
    """The row of `make_conditions` that each stimulus in the table at `path` shows."""
    conditions = make_conditions().set_index("condition")
    if unknown := sorted(set(objects) - set(conditions.index)):
        raise InputError(
            f"{path}: the toy models see morphed characters, which {listing(unknown, 3)} are not. List only "
            "studies from render_characters under run.toy_models."
        )
    return conditions.loc[objects]


def decode_toy(name: str, inputs: Array, evidence: Array, settings: ToySettings) -> xr.Dataset:
    """Decode the sign of `evidence` from a toy that is fed `inputs`, once for each projection's noise."""
    category = to_target(pd.Series(evidence > 0, name="category"))
    split = stratified_splits([category], settings.n_folds, settings.seed)["category"]
    rng = np.random.default_rng(settings.seed)
    matrices, weights = [], []
    for _ in range(settings.n_projections):
        units = rng.normal(TOYS[name](inputs, settings.n_steps, rng), settings.unit_noise)
        decoders = Decoders(units, {"category": category.values}, split.folds, c=settings.c)
        matrices.append(decoders.generalization()["category"])
        log_odds = decoders.predictions("category")
        weights.append(linear_and_categorical(log_odds, evidence, category.values, split.fold_of))
    linear, categorical = np.swapaxes(weights, 0, 1)
    return xr.Dataset(
        {
            "generalization": (("step", "test_step"), np.mean(matrices, axis=0)),
            "linear": ("step", linear.mean(axis=0)),
            "categorical": ("step", categorical.mean(axis=0)),
            "squareness": ("run", [squareness(matrix, category.chance) for matrix in matrices]),
            "categorical_gain": ("run", categorical[:, -1] - categorical[:, 0]),
        }
    )


def write_toys(
    store: StoreWriter, displays: pd.DataFrame, table: pd.DataFrame, settings: ToySettings
) -> None:
    """The models see `displays`, and are decoded for the features in `table`, row by row."""
    edges = np.array([edges_by_side(*row) for row in displays[["pair", "contrast", "position"]].to_numpy()])
    layer = Layer("input", zarr.create_array({}, data=edges.astype(np.float32)), np.arange(len(edges)))
    write_sensors(store, EDGE_MODEL, [layer], table, "category", settings)

    inputs, evidence = displays["evidence"].to_numpy(), table["evidence"].to_numpy(float)
    toys = {name: decode_toy(name, inputs, evidence, settings) for name in TOYS}
    store.write("toys", xr.concat(list(toys.values()), pd.Index(list(toys), name="toy", dtype=object)))
    for name, toy in toys.items():
        runs = toy[["squareness", "categorical_gain"]].to_dataframe()
        margins = stdtrit(len(runs) - 1, 0.975) * runs.sem()
        found = {
            key: (mean, mean - margins[key], mean + margins[key])
            for key, mean in runs.mean().to_dict().items()
        }
        Metrics(store.attrs).enter([name], **found)
