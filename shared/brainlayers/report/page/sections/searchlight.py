"""Where in the brain each layer's RDM matches."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure as Canvas
from nibabel.affines import apply_affine, voxel_sizes

from brainlayers.core.arrays import Array
from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, stored_tables

_SUBJECTS_SHOWN, _SLICES = 4, 6
_TABLES = {
    "subjects": "The median voxels in a sphere, and the z above which a centre is significant.",
    "rois": "The share of each ROI's centres at which a layer is significant, the layer most often best "
    "among those, and its share of them.",
    "layers": "The centres at which each layer is significant, and its model's best; and its peak, in mm.",
}


def build(store: Store) -> Section:
    subjects, layers, rois = (store.table(name) for name in ("subjects", "layers", "rois"))
    models = dict(list(layers.groupby("model", sort=False)))
    lead = layers["model"].iloc[0]
    whose = f" of the first {_SUBJECTS_SHOWN} subjects" if len(subjects) > _SUBJECTS_SHOWN else ""
    slices = f"Axial slices{whose}, with the subject's left on the left."
    highest = models[lead]["peak_r"].max().clip(0.1)
    canvas = _slices(store, models[lead], "best_r", "Spearman's r", vmin=0, vmax=highest)
    caption = f"The highest correlation of any layer of {lead}, significant or not. {slices}"
    figures = [Figure("r", canvas, caption)]
    for number, (model, own) in enumerate(models.items(), start=1):
        if own["layer"].nunique() > 1 and own["best"].any():
            caption = f"The best layer of {model}, where one is significant. {slices}"
            figures.append(Figure(f"best_layer_{number}", _best_layers(store, own), caption))
    where = (
        f"The NIfTI maps are in {store.file('').as_posix()}, with a folder for each subject and model. In "
        "best_layer.nii.gz, layers have the numbers that the last table gives."
    )
    findings = list(_findings(lead, subjects, rois[rois["model"] == lead], store.attrs.get("p", 0)))
    tables = stored_tables(store, _TABLES)
    return Section("Searchlight", findings, [where, *figures, *tables], store.attrs["notes"], _methods(store))


def _findings(model: str, subjects: pd.DataFrame, rois: pd.DataFrame, p: float) -> Iterator[str]:
    if not subjects["significant"].any():
        yield "No layer's RDM matches significantly in any searchlight sphere."
        return
    if p > ALPHA:
        yield (
            f"The searchlight's matches are no more than chance gives among {len(subjects)} subjects "
            f"({style.p_text(p)})."
        )
        return
    counts = [f"{row.significant:,} of {row.centres:,} in {row.subject}" for row in subjects.itertuples()]
    if len(counts) > _SUBJECTS_SHOWN:
        counts = [f"{(subjects['significant'] > 0).sum()} of {len(subjects)} subjects"]
        yield f"Some layer's RDM matches significantly in the searchlight spheres of {counts[0]}."
    else:
        yield f"The searchlight spheres that match some layer significantly number {style.in_words(counts)}."
    # A few centres at an ROI's border may owe their match to its neighbour.
    leaders = rois["best_layer"].where(rois["share_significant"] > 0.5).groupby(rois["roi"], sort=False)
    agreed = [f"{own.iloc[0]} in {roi}" for roi, own in leaders if own.notna().all() and own.nunique() == 1]
    if agreed:
        yield (
            f"Where {model} matches in over half of an ROI, and all subjects agree, its most frequent "
            f"best layer is {style.in_words(agreed)}."
        )


def _best_layers(store: Store, layers: pd.DataFrame) -> Canvas:
    named = layers.drop_duplicates("number")
    count = named["number"].max()
    colours = ListedColormap(style.shades(count, 0.05, 1)).with_extremes(under="none")
    canvas = _slices(store, layers, "best_layer", "", cmap=colours, vmin=0.5, vmax=count + 0.5)
    canvas.axes[-1].set_yticks(named["number"], named["layer"])
    return canvas


def _slices(store: Store, layers: pd.DataFrame, name: str, label: str, **look: Any) -> Canvas:
    """One model's map `name`, over the mean image: a row of slices for each subject."""
    subjects = layers.drop_duplicates("subject")[:_SUBJECTS_SHOWN]
    canvas, panels = style.panels(_SLICES * len(subjects), _SLICES, (1.55, 1.6))
    for number, (subject, file) in enumerate(zip(subjects["subject"], subjects["file"], strict=True)):
        values, mean = (
            nib.as_closest_canonical(nib.load(store.file(path)))
            for path in (f"{PurePosixPath(file).parent}/{name}.nii.gz", f"{subject}/mean.nii.gz")
        )
        width, depth, _ = voxel_sizes(values.affine)
        frame: dict[str, Any] = {"origin": "lower", "aspect": depth / width}
        row = panels[_SLICES * number : _SLICES * (number + 1)]
        for axes, plane in zip(row, _planes(values.get_fdata()), strict=False):
            axes.imshow(
                mean.get_fdata()[..., plane].T, "gray", vmin=0, vmax=np.nanmax(mean.get_fdata()), **frame
            )
            image = axes.imshow(values.get_fdata()[..., plane].T, **frame, **look)
            centre = [*(np.array(values.shape[:2]) - 1) / 2, plane]
            height = apply_affine(values.affine, centre)[2]
            axes.set_title(f"{subject}, z = {height:z.0f} mm", fontsize=8)
        for axes in row:
            axes.set_axis_off()
    canvas.colorbar(image, ax=panels, label=label, shrink=0.8, fraction=0.04)
    return canvas


def _planes(volume: Array) -> Sequence[int]:
    """Slices that divide the searched voxels evenly."""
    heights = np.nonzero(np.isfinite(volume))[2]
    return np.unique(np.quantile(heights, (np.arange(_SLICES) + 0.5) / _SLICES, method="nearest")).tolist()


def _methods(store: Store) -> str:
    settings = store.settings["run_searchlight"]
    centred = ", less each voxel's mean over the objects" if store.attrs.get("centred") else ""
    return (
        f"Around each voxel of each subject's brain mask, its voxels within {settings['radius_mm']:g} mm (at "
        f"least {settings['min_voxels']}) gave an RDM of 1 − Pearson's r between the objects' mean betas"
        f"{centred}. It was compared with each layer's RDM by Spearman's r. One-sided p-values came from "
        f"{settings['permutations']:,} permutations of the objects, and were corrected within each subject "
        "by the largest z of all centres and layers, z being r over its standard deviation under "
        "permutation. Simes's test corrected for the number of subjects before any match was claimed. "
        "The best layer at a centre is the one with the highest r, and was not tested against "
        "the others."
    )
