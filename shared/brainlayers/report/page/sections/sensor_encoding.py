"""How well each layer predicts the MEG or EEG sensors, over time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure as Canvas

from brainlayers.core.store import Store
from brainlayers.numerics.stats.bootstrap import generalises_over
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section, Table, stored_tables

_MOST_IN_LEGEND = 10


def build(store: Store) -> Section:
    courses = store.read("time_courses")
    over = generalises_over(courses.sizes["subject"])
    caption = (
        "The sensors' mean correlation between predicted and observed responses to held-out objects, with "
        "95% bands over objects. Lighter layers are deeper; the grey line is the noise ceiling. Marks below "
        "show where a layer predicts significantly, corrected for all times and layers."
    )
    tables = {
        "best": "Each model's layer with the highest peak, if significant, and those tied with it.",
        "peaks": "Each layer's highest score. P-values hold for these subjects, over all times and layers.",
        "layer_comparisons": f"Of peaks, corrected for a model's pairs. Under p, they hold for new {over}.",
    }
    blocks: list[str | Figure | Table] = [Figure("time_courses", _time_courses(courses), caption)]
    blocks += stored_tables(store, tables, skip_empty=True)
    findings = list(_findings(store, str(courses["model"].values[0]), over))
    return Section(
        "Encoding of sensors over time", findings, blocks, store.attrs["notes"], _methods(store, over)
    )


def _findings(store: Store, model: str, over: str) -> Iterator[str]:
    best, peaks = (table[table["model"] == model] for table in map(store.table, ("best", "peaks")))
    if store.attrs["confounded"]:
        yield "The runs go with the categories, so the layers' predictions of the sensors are not tested."
    elif best.empty:
        yield f"The best layer of {model} does not predict the sensors significantly."
    for row in best.to_dict("records"):
        share = f", {row['share_of_ceiling']:.0%} of the ceiling" if pd.notna(row["share_of_ceiling"]) else ""
        yield (
            f"The layer of {model} that best predicts the sensors is {row['best_layer']}, at "
            f"{row['peak_ms']:.0f} ms (r = {row['peak_score']:.2f}{share}; {style.p_text(row['p'])})."
        )
        if pd.notna(row["tied_layers"]):
            yield f"Its peak cannot be told from that of {row['tied_layers']}, over {over}."
    if len(timed := peaks[peaks["p"] <= ALPHA]) > 1:
        first, last = timed.iloc[0], timed.iloc[-1]
        yield (
            f"Of those that predict, the first layer ({first['layer']}) peaks at "
            f"{first['peak_ms']:.0f} ms and the last ({last['layer']}) at {last['peak_ms']:.0f} ms."
        )


def _time_courses(courses: xr.Dataset) -> Canvas:
    models, ms = pd.unique(courses["model"].values), 1000 * courses["time"].values
    canvas, panels = style.panels(len(models), 3, (3.6, 2.6), "Pearson's r", sharex=True, sharey=True)
    top = 1.15 * np.nanmax(
        [0.05, *courses["score"].values.ravel(), *courses["high"].values.ravel(), *courses["ceiling"].values]
    )
    bottom = min(courses["score"].values.min(), 0) - 0.05 * top
    for axes, model in zip(panels, models, strict=True):
        own = courses.isel(entry=(courses["model"] == model).values)
        count = own.sizes["entry"]
        axes.axhline(0, color="black", linewidth=0.5)
        axes.plot(ms, courses["ceiling"], color=style.CEILING, linewidth=4)
        for number, colour in enumerate(style.shades(count, 0, 0.85)):
            layer = own.isel(entry=number)
            axes.fill_between(ms, layer["low"], layer["high"], color=colour, alpha=0.12, linewidth=0)
            in_legend = count <= _MOST_IN_LEGEND or number in (0, count - 1)
            label = str(layer["layer"].values) if in_legend else None
            axes.plot(ms, layer["score"], color=colour, linewidth=1.2, label=label)
            height = np.where(layer["p"] <= ALPHA, bottom - 0.2 * top * number / count, np.nan)
            axes.plot(ms, height, color=colour, linewidth=1.5, marker="s", markersize=1)
        axes.set(title=model, xlabel="Time (ms)", ylim=(bottom - 0.22 * top, top))
        axes.margins(x=0)
        axes.legend(fontsize=7, loc="upper left", handlelength=1)
    return canvas


def _methods(store: Store, over: str) -> str:
    attrs = store.attrs
    removed = "mean and slow drift were" if store.settings["encode_sensors"]["remove_drift"] else "mean was"
    return (
        f"Each run's {removed} removed from its trials, which were then averaged by image. At each time, "
        f"each sensor's responses to {attrs['n_stimuli']} images were predicted from all units of each layer "
        f"by ridge regression, in {attrs['n_folds']} folds that held out whole objects ({attrs['n_objects']} "
        "in all), with the penalty and the runs' baselines fitted on the training set. The score is "
        "Pearson's r, averaged over folds, sensors and subjects, and the ceiling comes from two halves of "
        f"the trials. Comparisons of layers generalise over {over}, and bands and tests against zero over "
        "objects, by a jackknife whose variance was doubled for the reuse of data across folds. Those tests "
        "were corrected by the largest standardised error, over all times and layers, in each bootstrap "
        "sample of objects."
    )
