"""Writing the result store of `fit_encoding`. docs/encoding.md describes it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.encoding.model.correlation import MIN_OBJECTS_TESTED
from brainlayers.analyses.encoding.model.fitting import LayerEncoding, draw_folds, fit_models
from brainlayers.analyses.encoding.model.settings import EncodingSettings
from brainlayers.analyses.encoding.model.summary import summarise
from brainlayers.analyses.encoding.model.voxels import Targets
from brainlayers.core.errors import listing
from brainlayers.core.store import StoreWriter
from brainlayers.core.trees import Metrics, with_interval
from brainlayers.networks.layer_store import LayerStore
from brainlayers.numerics.baselines import CONFOUNDED

KIND = "encoding"


def write_encoding(
    store: StoreWriter, targets: Targets, models: Sequence[LayerStore], settings: EncodingSettings
) -> None:
    fits, notes = fit_models(models, targets, settings)
    tables = summarise(targets, fits, settings.seed)
    for name, table in tables.items():
        store.write_table(name, table)
    store.write("voxels", _voxels(targets, fits))
    _enter_metrics(Metrics(store.attrs), tables)
    store.attrs.update(
        notes=[*targets.notes, *notes, *_gaps(tables)],
        n_stimuli=len(targets.stimuli),
        n_objects=targets.n_objects,
        n_folds=draw_folds(targets.object_of, settings).max() + 1,
    )


def _voxels(targets: Targets, fits: Sequence[LayerEncoding]) -> xr.Dataset:
    groups = targets.voxels
    sizes = [len(own.units) for own in groups]
    ceilings = [
        own.reliability.ceilings if own.reliability else np.full(len(own.units), np.nan) for own in groups
    ]
    return xr.Dataset(
        {
            "score": (("entry", "voxel"), np.array([np.concatenate(fit.scores) for fit in fits], np.float32)),
            "ceiling": ("voxel", np.concatenate(ceilings, dtype=np.float32).clip(0)),
        },
        {
            "model": ("entry", [fit.model for fit in fits]),
            "layer": ("entry", [fit.layer for fit in fits]),
            "roi": ("voxel", np.repeat([own.roi for own in groups], sizes)),
            "subject": ("voxel", np.repeat([own.subject for own in groups], sizes)),
            "unit": ("voxel", np.concatenate([own.units for own in groups])),
        },
    )


def _enter_metrics(metrics: Metrics, tables: dict[str, pd.DataFrame]) -> None:
    for row in tables["rois"].to_dict("records"):
        metrics.enter([row["roi"]], ceiling=row["ceiling"], p_ceiling=row["p_ceiling"], models={})
    for row in tables["scores"].to_dict("records"):
        model, score = [row["roi"], "models", row["model"]], with_interval(row, "score")
        metrics.enter(model, best_layer=None, tied_layers=None)
        layer = [*model, "layers", row["layer"]]
        metrics.enter(layer, score=score, share_of_ceiling=row["share_of_ceiling"], p=row["p"])
    for row in tables["best"].to_dict("records"):
        model = [row["roi"], "models", row["model"]]
        metrics.enter(model, best_layer=row["best_layer"], tied_layers=row["tied_layers"])


def _gaps(tables: dict[str, pd.DataFrame]) -> list[str]:
    rois, scores = tables["rois"].set_index("roi"), tables["scores"]
    untested = scores["p"].isna().groupby(scores["roi"]).any()[rois.index]
    lacking = {
        "No ceiling, since a subject has too few repeated stimuli": rois["split_half"].isna(),
        "No test of the ceiling, since nothing says which images shared a run (list that in "
        "responses/sub-<id>/runs.tsv)": rois["split_half"].notna() & ~rois["runs_known"],
        f"No intervals or p-values, since a subject has under {MIN_OBJECTS_TESTED} objects": untested
        & ~rois["confounded"],
    }
    return [
        *(f"{what}: {listing(rois.index[which])}." for what, which in lacking.items() if which.any()),
        *(f"No interval or p-value for {roi}: {CONFOUNDED}." for roi in rois.index[rois["confounded"]]),
    ]
