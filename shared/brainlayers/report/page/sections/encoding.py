"""How well each layer predicts single voxels or units."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure as Canvas

from brainlayers.core.store import Store
from brainlayers.numerics.stats.bootstrap import generalises_over
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table, stored_tables
from brainlayers.report.page.rsa_figures import draw_scores, name_layers


def build(store: Store) -> Section:
    rois, scores, best = (store.table(name) for name in ("rois", "scores", "best"))
    model = scores["model"].iloc[0]
    own = best[best["model"] == model]
    over = generalises_over(rois["subjects"].max())
    blocks: list[str | Figure | Table] = [
        Figure(
            "layers",
            _profiles(scores, rois),
            "The voxels' mean correlation between predicted and observed responses to held-out objects, with "
            f"95% intervals over {over}. The grey line is their mean noise ceiling.",
        )
    ]
    if len(shown := own[own["share_of_ceiling"].notna()]):
        caption = (
            f"Each voxel's score under the best layer of {model}, against its noise ceiling. A perfect model "
            "would scatter around the diagonal."
        )
        blocks.append(Figure("voxels", _voxels(store.read("voxels"), shown), caption))
    tables = {
        "best": "Each model's best layer, where it predicts significantly, and the layers tied with it.",
        "rois": "Each ROI's mean split-half correlation and ceiling. An unreliable ROI is not ranked.",
        "scores": "P-values hold for these subjects, and are corrected for all layers and ROIs.",
        "layer_comparisons": f"Corrected for a model's pairs in each ROI. Under p, they hold for new {over}.",
    }
    blocks += stored_tables(store, tables, skip_empty=True)
    findings = list(_findings(model, own, rois))
    return Section("Encoding of single voxels", findings, blocks, store.attrs["notes"], _methods(store, over))


def _findings(model: str, best: pd.DataFrame, rois: pd.DataFrame) -> Iterator[str]:
    if len(best):
        shares = [f", {s:.0%} of the ceiling" if np.isfinite(s) else "" for s in best["share_of_ceiling"]]
        places = [
            f"{row.best_layer} in {row.roi} (r = {row.score:.2f}{share})"
            for row, share in zip(best.itertuples(), shares, strict=True)
        ]
        yield f"The layer of {model} that best predicts single voxels is {style.in_words(places)}."
    if tied := list(best["roi"][best["tied_layers"].notna()]):
        yield f"In {style.in_words(tied)} it cannot be told from one or more other layers."
    if others := list(rois["roi"][rois["ranked"] & ~rois["roi"].isin(best["roi"])]):
        yield f"In {style.in_words(others)}, {model}'s best layer does not predict the voxels significantly."
    confounded = rois.get("confounded", pd.Series(False, rois.index))
    if untested := list(rois["roi"][confounded]):
        yield f"The runs go with the categories, so no layer is tested in {style.in_words(untested)}."
    if silent := list(rois["roi"][~rois["ranked"] & ~confounded]):
        yield f"The voxels of {style.in_words(silent)} do not respond reliably, so no layer is ranked there."


def _profiles(scores: pd.DataFrame, rois: pd.DataFrame) -> Canvas:
    layers = scores[scores["roi"] == rois["roi"].iloc[0]]
    width = float(np.clip(0.19 * len(layers) + 0.5, 2.4, 12))
    columns = min(len(rois), max(1, int(10 // width)))
    size = (width, 3 if len(rois) == columns else 2.3)
    canvas, panels = style.panels(len(rois), columns, size, "Pearson's r", sharey=True)
    for axes, roi in zip(panels, rois.to_dict("records"), strict=True):
        axes.axhline(0, color="black", linewidth=0.5)
        if np.isfinite(roi["ceiling"]):
            axes.axhline(roi["ceiling"], color=style.CEILING, linewidth=4)
        draw_scores(axes, scores, roi["roi"])
        axes.set(title=roi["roi"] if roi["ranked"] else f"{roi['roi']} (not ranked)", xticks=[])
    # Limits follow the scores, or the wide intervals of very few subjects would flatten them.
    highest = pd.concat([scores["score"], rois["ceiling"]]).max()
    panels[0].set_ylim(min(scores["score"].min(), 0) - 0.1, highest + 0.1)
    for axes in panels[-columns:]:
        name_layers(axes, layers)
    return canvas


def _voxels(voxels: xr.Dataset, best: pd.DataFrame) -> Canvas:
    canvas, panels = style.panels(len(best), size=(2.4, 2.2), ylabel="Pearson's r", sharey=True)
    for axes, row in zip(panels, best.itertuples(), strict=True):
        entry = ((voxels["model"] == row.model) & (voxels["layer"] == row.best_layer)).values.argmax()
        own = voxels.isel(entry=entry, voxel=(voxels["roi"] == row.roi).values)
        axes.plot([0, 1], [0, 1], color=style.CEILING, linewidth=2, zorder=0)
        axes.scatter(own["ceiling"], own["score"], s=5, alpha=0.5, linewidths=0, rasterized=True)
        axes.set(title=f"{row.roi}: {row.best_layer}", xlabel="Noise ceiling")
    return canvas


def _methods(store: Store, over: str) -> str:
    attrs = store.attrs
    return (
        f"Each voxel's responses to {attrs['n_stimuli']} stimuli were predicted from all units of each layer "
        f"by ridge regression, in {attrs['n_folds']} folds that held out whole objects ({attrs['n_objects']} "
        "in all). Each voxel's penalty was chosen within the training set, by leaving out one object at a "
        "time. Where the runs were known, their baselines were fitted there too, and removed. A voxel's "
        "score is the mean over folds of Pearson's r, and its ceiling the root of the share of its "
        "variance that two independent halves of the data have in common. Intervals and comparisons of "
        f"layers generalise over {over}, and tests against zero over objects. The objects' part of the "
        "variance came from a jackknife, doubled for the reuse of data across folds. P-values have Holm's "
        "correction."
    )
