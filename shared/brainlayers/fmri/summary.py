"""Gathering the quality figures of a study's subjects, and ranking them by reliability."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.store import StoreWriter
from brainlayers.fmri.beta_store import BetaStore
from brainlayers.fmri.bold_store import BoldStore
from brainlayers.fmri.roi_store import RoiStore

KIND = "fmri"
RANKING_ROI = "V1"
_METRICS = ["reliability", "hrf_delay", "components"]


@dataclass(frozen=True)
class SubjectStores:
    bold: BoldStore
    rois: RoiStore
    betas: BetaStore


def summarise(subjects: list[SubjectStores], store: StoreWriter) -> None:
    """Tables `subjects` (best first), `rois`, `runs`, `motion` and `curves`, and the best one's `maps`."""
    ranking_roi = RANKING_ROI if all(RANKING_ROI in subject.betas.rois for subject in subjects) else None
    tables: dict[str, dict[str, pd.DataFrame]] = {}
    for subject in subjects:
        for name, table in _tables(subject, ranking_roi).items():
            tables.setdefault(name, {})[subject.bold.subject] = table
    merged = {name: pd.concat(parts, names=["subject"]).reset_index(0) for name, parts in tables.items()}
    merged["subjects"] = merged["subjects"].sort_values("reliability", ascending=False, kind="stable")
    for name, table in merged.items():
        store.write_table(name, table)
    best = merged["subjects"]["subject"].iloc[0]
    store.write("maps", _slices(next(subject for subject in subjects if subject.bold.subject == best)))
    store.attrs.update(
        ranking_roi=ranking_roi,
        source=subjects[0].bold.attrs["source"],
        metrics=merged["subjects"].set_index("subject")[_METRICS].sort_index().to_dict("index"),
        intervals={},
        notes=[
            f"{subject.bold.subject}: {note}"
            for subject in subjects
            for part in (subject.bold, subject.rois, subject.betas)
            for note in part.attrs["notes"]
        ],
    )


def _tables(subject: SubjectStores, ranking_roi: str | None) -> dict[str, pd.DataFrame]:
    betas, runs = subject.betas, subject.bold.table("runs")
    reliability = {roi: _reliability(betas.patterns(roi)) for roi in betas.rois}
    ranked_on = reliability[ranking_roi] if ranking_roi else pd.concat(reliability.values())
    main = runs[runs["role"] == "main"]
    overview = {
        "reliability": ranked_on[~ranked_on.index.duplicated()].mean(),
        "runs": len(main),
        "stimuli": betas.attrs["n_stimuli"],
        **main[["mean_displacement", "tsnr", "heart_rate", "breathing_rate"]].mean().to_dict(),
        "hrf_delay": betas.attrs["hrf_delay"],
        "components": betas.attrs["fit"]["components"],
        "noise_pool": betas.attrs["fit"]["noise_pool"],
    }
    rois = [
        {"roi": roi, "origin": subject.rois.attrs["origins"][roi], "voxels": len(r), "reliability": r.mean()}
        for roi, r in reliability.items()
    ]
    return {
        "subjects": pd.DataFrame([overview]),
        "rois": pd.DataFrame(rois),
        "runs": runs.drop(columns="start"),
        "motion": subject.bold.table("motion")[["displacement"]],
        "curves": _curves(betas),
    }


def _reliability(patterns: xr.Dataset) -> pd.Series:
    values: Any = patterns["reliability"].values if "reliability" in patterns else np.nan
    return pd.Series(values, index=patterns["unit"].values, dtype=float)


def _curves(betas: BetaStore) -> pd.DataFrame:
    """The `r2` at each `value` of each `choice`, by which it was made."""
    curves = {"components": pd.Series(betas.attrs["fit"]["curve"], dtype=float)}
    if "delays" in betas:
        curves["hrf_delay"] = betas.table("delays").set_index("delay")["r2"]
    return pd.concat(curves, names=["choice", "value"]).rename("r2").reset_index()


def _slices(subject: SubjectStores) -> xr.Dataset:
    """map × x × y: the most telling slice of each map, with the mean image there and the map's ROI."""
    grid, masks, maps = subject.bold.grid, subject.rois.masks, subject.rois.maps
    across = int(np.argmin(grid.mask.shape[::-1]))

    def planes(values: Array) -> Array:
        return np.moveaxis(grid.volume(values), 2 - across, 0)

    mean, tsnr = (subject.bold.voxels[name].values for name in ("mean", "tsnr"))
    slices = []
    for name, values in {"tsnr": tsnr, **dict(zip(maps["map"].values, maps.values, strict=True))}.items():
        roi, weight = np.zeros(len(mean)), mean
        if name.startswith("z_"):
            roi = masks.reindex(roi=[name.removeprefix("z_")], fill_value=False).values[0]
            weight = roi if roi.any() else values.clip(0) ** 2
        elif name != "tsnr":
            coherence = maps.sel(map="coherence").values
            weight = coherence**2
            if name != "coherence":
                values = np.where(
                    coherence >= subject.rois.settings["define_rois"]["min_coherence"], values, np.nan
                )
        best = np.argmax(np.nansum(planes(weight), axis=(1, 2)))
        layers = {"values": values, "mean": mean, "roi": roi}
        data = {layer: (("x", "y"), planes(voxels)[best]) for layer, voxels in layers.items()}
        slices.append(xr.Dataset(data).expand_dims(map=[name]))
    return xr.concat(slices, "map")
