"""Writing the result store of `encode_sensors`. docs/encoding.md describes it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.encoding.model.correlation import MIN_OBJECTS_TESTED
from brainlayers.analyses.encoding.model.fitting import draw_folds, fit_models
from brainlayers.analyses.encoding.model.settings import SensorEncodingSettings
from brainlayers.analyses.encoding.sensors.responses import SensorTargets
from brainlayers.analyses.encoding.sensors.summary import summarise_sensors
from brainlayers.core.errors import listing
from brainlayers.core.store import StoreWriter
from brainlayers.core.trees import Metrics
from brainlayers.networks.layer_store import LayerStore
from brainlayers.numerics.baselines import CONFOUNDED
from brainlayers.numerics.stats.significance import ALPHA

KIND = "sensor_encoding"


def write_sensor_encoding(
    store: StoreWriter, sensors: SensorTargets, models: Sequence[LayerStore], settings: SensorEncodingSettings
) -> None:
    targets = sensors.targets
    fits, notes = fit_models(models, targets, settings)
    courses, tables = summarise_sensors(sensors, fits, settings.seed)
    store.write("time_courses", courses)
    for name, table in tables.items():
        store.write_table(name, table)
    confounded = list(dict.fromkeys(own.subject for own in targets.voxels if own.confounded))
    _enter_metrics(Metrics(store.attrs), courses, tables)
    store.attrs.update(
        notes=[*targets.notes, *notes, *_gaps(courses, confounded)],
        confounded=bool(confounded),
        n_stimuli=len(targets.stimuli),
        n_objects=targets.n_objects,
        n_folds=draw_folds(targets.object_of, settings).max() + 1,
    )


def _enter_metrics(metrics: Metrics, courses: xr.Dataset, tables: dict[str, pd.DataFrame]) -> None:
    metrics.enter([], peak_ceiling=courses["ceiling"].values.max(), models={})
    headline = ("best_layer", "tied_layers", "peak_score", "peak_ms")
    for row in tables["peaks"].to_dict("records"):
        metrics.enter(["models", row["model"]], **dict.fromkeys(headline))
        peak = {name: row[name] for name in ("peak_score", "peak_ms", "share_of_ceiling", "p")}
        metrics.enter(["models", row["model"], "layers", row["layer"]], **peak)
    for row in tables["best"].to_dict("records"):
        metrics.enter(["models", row["model"]], **{name: row[name] for name in headline})


def _gaps(courses: xr.Dataset, confounded: list[str]) -> Iterator[str]:
    if confounded:
        yield f"No intervals, p-values or best layer, because of {listing(confounded)}: {CONFOUNDED}."
    elif np.isnan(courses["p"]).all():
        yield f"No intervals or p-values, since a subject has under {MIN_OBJECTS_TESTED} objects."
    if (courses["p"].sel(time=courses["time"] < 0) <= ALPHA).any():
        yield (
            "Sensors are predicted before the image appears. Look for a filter that smears responses "
            "backwards, a wrong trigger delay, or images that predict the next one."
        )
