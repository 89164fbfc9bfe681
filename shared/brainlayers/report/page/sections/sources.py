"""Where each feature is coded at its peak: the counterpart of the MEG paper's Figure 4C."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from brainlayers.core.arrays import Array
from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page.parts import Figure, Section, stored_tables
from brainlayers.report.page.style import SEQUENTIAL, in_words, p_text

_COLUMNS, _MOST_MAPS = 4, 16
# The two axes that each view shows, and what lies at the left and right of its panel.
_VIEWS = (((0, 1), "LR"), ((1, 2), "PA"))
_TABLES = {
    "summary": "The strongest source of each map. x is right, y forward and z up.",
    "peaks": "The same for each subject, and for the response to each class.",
}


def build(store: Store) -> Section:
    summary = store.table("summary")
    space = summary["space"].iloc[0]
    shown = summary[summary["space"] == space]
    whose = f"The mean of {store.attrs['n_subjects']} subjects" if space == "group" else f"Subject {space}"
    caption = (
        f"{whose}: each feature's effect on the sources (dSPM) when it decodes best, seen through the head "
        "from above and from the right. "
        "Noise alone gives values near 1 or below. The cross marks the strongest source."
    )
    if len(shown) > _MOST_MAPS:
        caption += f" Only the first {_MOST_MAPS} features are drawn."
    if shown["p"].notna().any():
        caption += (
            " Pale sources lie outside every significant cluster. A cluster shows that an effect exists, "
            "not how far it reaches: the estimate of a single dipole spreads widely."
        )
    maps = Figure("maps", _draw(store.read(f"maps/{space}"), shown.head(_MOST_MAPS)), caption)
    return Section(
        "Sources",
        _findings(shown, store.attrs.get("few_images", [])),
        [maps, *stored_tables(store, _TABLES)],
        store.attrs["exclusions"],
        _methods(store, tested=bool(summary["p"].notna().any())),
    )


def _findings(shown: pd.DataFrame, few_images: list[str]) -> list[str]:
    findings = []
    found, rest = shown[shown["p"] <= ALPHA], shown[shown["p"] > ALPHA]
    if len(found):
        but = f"; none is significant for {in_words(rest['feature'])}" if len(rest) else ""
        findings.append(
            f"The subjects share a source effect of {in_words(found['feature'])} (largest corrected "
            f"{p_text(found['p'].max())}){but}."
        )
    elif len(rest):
        findings.append("No feature has a significant source effect over the subjects, after correction.")
    decodable = shown[~(shown["p_decoding"] > ALPHA)]
    if len(decodable):
        best = decodable.loc[decodable["dspm"].idxmax()].to_dict()
        whose = "" if best["space"] == "group" else f" in {best['space']}"
        findings.append(
            f"The strongest source effect{whose} is of {best['feature']} at {best['peak_ms']:.0f} ms, at "
            f"({best['x_mm']:z.0f}, {best['y_mm']:z.0f}, {best['z_mm']:z.0f}) mm (dSPM {best['dspm']:.1f})."
        )
    if few := [name for name in decodable["feature"] if name in few_images]:
        findings.append(
            f"The maps of {in_words(few)} show what tells these images apart, since none could be held out."
        )
    return findings or ["No feature could be decoded, so the source maps may show only noise."]


def _draw(maps: xr.Dataset, shown: pd.DataFrame) -> Canvas:
    columns = min(len(shown), _COLUMNS)
    rows = -(-len(shown) // columns)
    canvas = Canvas(figsize=(2.6 * columns, 1.9 * rows), layout="constrained")
    positions = 1000 * maps["position"].values
    for cell, row in zip(
        canvas.subfigures(rows, columns, squeeze=False).flat, shown.to_dict("records"), strict=False
    ):
        one = maps.sel(feature=row["feature"])
        undecoded = " (not decodable)" if row["p_decoding"] > ALPHA else ""
        cell.suptitle(f"{row['feature']}, {row['peak_ms']:.0f} ms{undecoded}", fontsize=9)
        panels = cell.subplots(1, len(_VIEWS))
        for panel, (axes, ends) in zip(panels, _VIEWS, strict=True):
            _draw_view(panel, positions[:, axes], one["dspm"].values, one["p"].values, ends)
        cell.colorbar(
            panels[0].collections[0], ax=panels, location="bottom", shrink=0.6, aspect=25
        ).solids.set_alpha(1)
    return canvas


def _draw_view(panel: Axes, points: Array, values: Array, p: Array, ends: str) -> None:
    """The strongest sources are drawn last, which makes a maximum-intensity projection."""
    order = np.argsort(values, kind="stable")
    size = np.clip(9000 / len(points), 6, 25)
    colours = {"c": values[order], "cmap": SEQUENTIAL, "vmin": 0, "vmax": max(3.0, values.max())}
    across, up = points[order].T
    dots = panel.scatter(across, up, size, linewidths=0, rasterized=True, **colours)
    dots.set_alpha(np.where(p[order] > ALPHA, 0.15, 1.0).tolist())
    panel.plot(across[-1], up[-1], "+", color="red")
    for place, letter in zip((0.0, 1.0), ends, strict=True):
        panel.text(place, 0, letter, transform=panel.transAxes, ha="center", va="center", fontsize=7)
    panel.set_aspect("equal")
    panel.set_axis_off()


def _methods(store: Store, tested: bool) -> str:
    settings = store.settings["localize_sources"]
    orientation = (
        f"a loose constraint of {settings['loose']:g}, keeping the normal component"
        if store.attrs["oriented"]
        else "free orientations for sources that have no normal"
    )
    text = (
        f"Sources were estimated by dSPM (Dale et al. 2000) with an SNR of {settings['snr']:g}, "
        f"{orientation}, and the noise covariance of all trials. Each source was regressed on each feature "
        "at the peak of its decoding score."
    )
    if tested:
        text += (
            " The product of the regressions in the earlier and the later trials was tested across subjects "
            f"by cluster mass (Maris and Oostenveld 2007), with up to {settings['n_permutations']:,} sign "
            f"flips, corrected over sources, features and times {settings['test_step_ms']:g} ms apart. A "
            "feature of the images also had to pass the decoding's test over images."
        )
    return text
