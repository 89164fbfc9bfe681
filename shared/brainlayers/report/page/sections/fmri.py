"""The quality of a study's fMRI data, from head motion to the reliability of the betas."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from brainlayers.core.store import Store
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table

_DELAY_LIMIT = 6
_LOOKS: dict[str, tuple[str, dict[str, Any]]] = {
    "tsnr": ("Temporal SNR", {"vmin": 0}),
    "angle": ("Polar angle (°)", {"cmap": "twilight", "vmin": 0, "vmax": 360}),
    "eccentricity": ("Eccentricity (°)", {}),
    "coherence": ("Coherence", {"vmin": 0, "vmax": 1}),
}


def build(store: Store) -> Section:
    subjects, runs = store.table("subjects"), store.table("runs")
    where = store.attrs["ranking_roi"] or "all ROIs"
    methods = " ".join([_preprocessing(store, runs), *_regions(store, runs), _betas(store)])
    return Section(
        "fMRI quality",
        findings=_findings(subjects, where),
        blocks=[
            Table(
                "subjects",
                subjects.dropna(axis="columns", how="all"),
                f"Subjects, ranked by the mean split-half reliability of their voxels in {where}. "
                "Displacement is in mm a volume, rates per minute, and the HRF delay in seconds.",
            ),
            _choices(store, subjects),
            Table("rois", store.table("rois"), "Each ROI before voxel selection, with its mean reliability."),
            _maps(store, subjects["subject"].iloc[0]),
            Table("runs", runs.drop(columns="subject").dropna(axis="columns", how="all"), "Each run."),
        ],
        exclusions=store.attrs["notes"],
        methods=methods,
    )


def _findings(subjects: pd.DataFrame, where: str) -> list[str]:
    findings = []
    if len(scored := subjects.dropna(subset="reliability")):
        ends = scored.iloc[[-1, 0]].drop_duplicates("subject")
        values = " to ".join(f"{row.reliability:.2f} in {row.subject}" for row in ends.itertuples())
        span = "ranges from" if len(ends) > 1 else "is"
        findings.append(f"The mean split-half reliability of the voxels in {where} {span} {values}.")
    if len(extreme := subjects[subjects["hrf_delay"].abs() == _DELAY_LIMIT]):
        names = style.in_words([f"{row.subject} ({row.hrf_delay:+g} s)" for row in extreme.itertuples()])
        findings.append(f"The HRF delay is at the end of its range in {names}, so the onsets may be offset.")
    return findings


def _choices(store: Store, subjects: pd.DataFrame) -> Figure:
    canvas, (moves, delays, components) = style.panels(3, size=(3.2, 2.4))
    motion, curves = store.table("motion"), store.table("curves")
    for number, row in enumerate(subjects.to_dict("records")):
        colour = style.colour(number)
        own = motion[motion["subject"] == row["subject"]]
        moves.plot(own["displacement"].to_numpy(), color=colour, linewidth=0.5, alpha=0.7)
        for axes, choice in ((delays, "hrf_delay"), (components, "components")):
            curve = curves[(curves["subject"] == row["subject"]) & (curves["choice"] == choice)]
            chosen = np.flatnonzero(curve["value"] == row[choice]).tolist()
            axes.plot(
                curve["value"], 100 * curve["r2"], "o-", color=colour, markevery=chosen, label=row["subject"]
            )
    moves.set(title="Head motion", xlabel="Volume", ylabel="Displacement (mm)", ylim=(0, None))
    delays.set(title="HRF delay", xlabel="Seconds", ylabel="R² of the best voxels (%)")
    components.set(title="Denoising", xlabel="Noise components", ylabel="Median R² (%)")
    components.locator_params(axis="x", integer=True)
    if len(subjects) <= len(style.COLOURS):
        components.legend()
    caption = "Motion from volume to volume, and the fits behind two choices. Dots mark the values chosen."
    return Figure("quality", canvas, caption)


def _maps(store: Store, subject: str) -> Figure:
    maps = store.read("maps")
    canvas, panels = style.panels(maps.sizes["map"], columns=5, size=(2.1, 1.9))
    for axes, name in zip(panels, maps["map"].values, strict=True):
        _draw_map(axes, name, maps.sel(map=name))
    outlines = " Outlines are the localizer's ROIs." if maps["roi"].max() > 0 else ""
    caption = f"One slice of each map of {subject}, in voxel axes.{outlines} All maps are saved as NIfTI."
    return Figure("maps", canvas, caption)


def _draw_map(axes: Axes, name: str, plane: xr.Dataset) -> None:
    values, mean, roi = (plane[layer].values.T for layer in ("values", "mean", "roi"))
    limit = np.abs(np.nan_to_num(values)).max()
    contrast = (
        f"{name.removeprefix('z_')} contrast (z)",
        {"cmap": style.DIVERGING, "vmin": -limit, "vmax": limit},
    )
    title, look = _LOOKS.get(name, contrast)
    axes.imshow(mean, cmap="gray", origin="lower", vmin=0, vmax=1.5 * np.nanmax(mean))
    axes.figure.colorbar(axes.imshow(values, origin="lower", **look), ax=axes, shrink=0.7)
    if (roi > 0).any():
        axes.contour(np.nan_to_num(roi), [0.5], colors="black", linewidths=0.8)
    axes.set_title(title)
    axes.set_axis_off()


def _preprocessing(store: Store, runs: pd.DataFrame) -> str:
    settings, steps = store.settings["preprocess_fmri"], []
    if store.attrs["source"] == "fmriprep":
        confounds = style.in_words([*settings["confounds"], "non-steady-state volumes"])
        steps.append(f"preprocessed with fMRIPrep (Esteban et al. 2019), with {confounds} as confounds")
    else:
        if corrected := runs[["heart_rate", "breathing_rate"]].notna().any(axis=1).sum():
            steps.append(f"corrected by RETROICOR in {corrected} of {len(runs)} runs (Glover et al. 2000)")
        if settings["notch"]:
            steps.append("notch-filtered at the Nyquist frequency")
        if settings["motion_correction"]:
            steps.append("rigidly aligned to the first steady volume (Nestares and Heeger 2000)")
    if settings["smoothing_fwhm"]:
        steps.append(f"smoothed by {settings['smoothing_fwhm']:g} mm (FWHM)")
    return f"BOLD runs were {style.in_words([*steps, 'scaled to a common mean'])}."


def _regions(store: Store, runs: pd.DataFrame) -> list[str]:
    settings, roles, sentences = store.settings["define_rois"], set(runs["role"]), []
    if "retinotopy" in roles:
        within = f" within {settings['max_eccentricity']:g}°" if settings["max_eccentricity"] else ""
        sentences.append(
            "The visual field was mapped from the phase at the stimulus frequency, and retinotopic areas "
            f"kept the voxels{within} with a coherence of at least {settings['min_coherence']:g}."
        )
    if "localizer" in roles:
        sentences.append(
            "Category-selective areas came from separate localizer runs, smoothed by "
            f"{settings['localizer_fwhm']:g} mm, in a GLM with AR(1) noise at "
            f"p < {settings['localizer_p']:g}, uncorrected."
        )
    return sentences


def _betas(store: Store) -> str:
    settings = store.settings["estimate_betas"]
    most, delay = settings["max_components"], settings["hrf_delay"]
    model = f"GLMdenoise (Kay et al. 2013) with up to {most} noise components" if most else "a GLM"
    if most and settings["rois_outside_pool"]:
        model += " (from voxels outside the ROIs, unless those cover over half the brain)"
    shift = "a delay fitted to each subject" if delay is None else f"{delay:g} s"
    return (
        f"Responses were estimated by {model}, using a double-gamma HRF shifted by {shift}. Bright first "
        "volumes and events without an image, where there were any, had nuisance regressors. Reliability is "
        "the correlation over stimuli between two halves of the runs, each fitted on its own."
    )
