"""Writing the result store of `run_searchlight`. docs/searchlight.md describes it."""

from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import false_discovery_control

from brainlayers.analyses.searchlight.search import Search, search
from brainlayers.analyses.searchlight.settings import SearchlightSettings
from brainlayers.analyses.searchlight.subject import SubjectVolume
from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.core.store import StoreWriter
from brainlayers.core.trees import Metrics, Row
from brainlayers.fmri.grid import transformed
from brainlayers.numerics.stats.significance import ALPHA

KIND = "searchlight"


def write_searchlight(
    store: StoreWriter, subjects: Sequence[SubjectVolume], settings: SearchlightSettings
) -> None:
    rows: dict[str, list[Row]] = defaultdict(list)
    for subject in subjects:
        found = search(subject.patterns, subject.spheres, subject.model_rdms, settings)
        if np.isnan(found.r).all():
            raise InputError(f"No sphere of {subject.name} has an RDM that varies. Check its betas.")
        subject.bold.grid.save(subject.bold.voxels["mean"].values, store.file(f"{subject.name}/mean.nii.gz"))
        _write_subject(store, subject, found, rows)
    for table, own in rows.items():
        store.write_table(table, pd.DataFrame(own))
    notes = [note for own in subjects for note in own.notes]
    store.attrs.update(notes=notes, p=any_subject_p([row["p"] for row in rows["subjects"]]))
    _enter_metrics(Metrics(store.attrs), rows)


def any_subject_p(p: Sequence[float]) -> float:
    """Simes's test that some subject has a match, which holds although they saw the same objects."""
    return float(false_discovery_control(p).min())


def _write_subject(
    store: StoreWriter, subject: SubjectVolume, found: Search, rows: dict[str, list[Row]]
) -> None:
    """Save the maps, and add to each table's `rows`."""
    grid = subject.bold.grid
    r, p, searched = found.r, found.p, np.isfinite(found.r[0])
    points = transformed(grid.affine, np.argwhere(grid.mask))
    labels = {name: ("entry", subject.layers[name].to_numpy(str)) for name in ("model", "layer")}
    arrays = {name: (("entry", "voxel"), values) for name, values in {"r": r, "z": found.z, "p": p}.items()}
    store.write(f"maps/{subject.name}", xr.Dataset(arrays, labels | {"voxel": np.flatnonzero(grid.mask)}))
    sizes = {"centres": searched.sum(), "sphere_voxels": int(np.median(subject.spheres.sizes[searched]))}
    test = {"threshold": found.threshold, "significant": (p <= ALPHA).any(axis=0).sum(), "p": np.nanmin(p)}
    rows["subjects"].append({"subject": subject.name, "objects": subject.patterns.shape[1], **sizes, **test})
    for model, layers in subject.layers.groupby("model", sort=False):
        place = {"subject": subject.name, "model": model}
        folder = f"{subject.name}/{quote(str(model), safe='')}"
        own = layers.index.to_numpy()
        winner = np.nan_to_num(r[own]).argmax(axis=0)
        best = np.where((p[own] <= ALPHA).any(axis=0), layers["number"].to_numpy()[winner], 0)
        grid.save(np.where(searched, best, np.nan), store.file(f"{folder}/best_layer.nii.gz"))
        grid.save(r[own].max(axis=0), store.file(f"{folder}/best_r.nii.gz"))
        for index, layer, number in zip(own, layers["layer"], layers["number"], strict=True):
            stem = f"{folder}/{number}_{quote(layer, safe='')}"
            grid.save(r[index], store.file(f"{stem}_r.nii.gz"))
            grid.save(p[index], store.file(f"{stem}_p.nii.gz"))
            counts = {"significant": (p[index] <= ALPHA).sum(), "best": (best == number).sum()}
            peak = _peak(r[index], p[index], points) | {"file": f"{stem}_r.nii.gz"}
            rows["layers"].append(place | {"layer": layer, "number": number} | counts | peak)
        for roi, mask in subject.rois.items():
            rows["rois"].append(place | {"roi": roi} | _vote(best[mask & searched], layers))


def _peak(r: Array, p: Array, points: Array) -> Row:
    voxel = np.nanargmax(r)
    return {"peak_r": float(r[voxel]), "p": p[voxel]} | dict(zip("xyz", points[voxel], strict=True))


def _vote(best: Array, layers: pd.DataFrame) -> Row:
    """From the numbers of the best layers at an ROI's centres, 0 where none is significant."""
    votes = np.array([(best == number).sum() for number in layers["number"]])
    return {
        "centres": len(best),
        "share_significant": votes.sum() / len(best) if len(best) else np.nan,
        "best_layer": layers["layer"].iloc[votes.argmax()] if votes.any() else None,
        "share_best": votes.max() / votes.sum() if votes.any() else np.nan,
    }


def _enter_metrics(metrics: Metrics, rows: dict[str, list[Row]]) -> None:
    for row in rows["subjects"]:
        metrics.enter([row["subject"]], threshold=row["threshold"], models={})
    for row in rows["layers"]:
        model = [row["subject"], "models", row["model"]]
        metrics.enter([*model, "layers", row["layer"]], **{n: row[n] for n in ("peak_r", "p", "significant")})
        metrics.enter(model, rois={})
    for row in rows["rois"]:
        roi = [row["subject"], "models", row["model"], "rois", row["roi"]]
        metrics.enter(roi, best_layer=row["best_layer"], share_significant=row["share_significant"])
