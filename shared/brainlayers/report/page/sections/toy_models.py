"""The toy architectures and Model 1: the counterparts of Gwilliams and King's Figures 3 (left) and 5."""

import numpy as np
import xarray as xr

from brainlayers.characters.drawing import draw_character
from brainlayers.characters.segments import N_LEVELS, morph
from brainlayers.core.store import Store
from brainlayers.report.page import style
from brainlayers.report.page.parts import Figure, Section
from brainlayers.report.page.sections import sensors

_METHODS = (
    "Three toy architectures received each trial's evidence for {n_steps} steps, and their units were "
    "observed {n_projections} times with noise of standard deviation {unit_noise:g}. The category decoder's "
    "held-out log odds were regressed on the evidence and the category together. The edge model's 14 "
    "inputs were treated as a network's layer. "
)


def build(store: Store) -> Section:
    settings, toys, edges = store.settings["run_toy_models"], store.read("toys"), store.read("layers")
    return Section(
        "Toy architectures",
        findings=[_toy_finding(toys), *sensors.findings(store, "the single-layer model of 14 edges")],
        blocks=[
            _stimuli(),
            _dynamics(toys),
            *sensors.explanations(store),
            _edge_scores(edges),
            *sensors.tables(store, edges),
        ],
        exclusions=store.attrs["notes"],
        methods=_METHODS.format(**settings) + sensors.methods(settings),
    )


def _toy_finding(toys: xr.Dataset) -> str:
    squareness = toys["squareness"].mean("run").to_series()
    shapes = [f"{value:.2f} for the {name.replace('_', '-')} toy" for name, value in squareness.items()]
    return f"The squareness of generalization (1 square, 0 diagonal) is {style.in_words(shapes)}."


def _stimuli() -> Figure:
    canvas, (ax,) = style.panels(1, size=(5, 1.9))
    levels = np.linspace(0, 1, N_LEVELS)
    rows = [
        [draw_character(morph(pair, level), (0.5, 0.5), 160)[52:108, 56:104] for level in levels]
        for pair in ("4-H", "6-E")
    ]
    ax.imshow(
        np.block(rows), cmap="gray", vmin=-1, vmax=1, extent=(-0.5, N_LEVELS - 0.5, 1.5, -0.5), aspect=7 / 6
    )
    ax.set_xticks(range(N_LEVELS), [f"{level:.2f}" for level in levels])
    ax.set(yticks=[], xlabel="Contrast of the critical edge")
    return Figure("morphs", canvas, "The targets. One edge turns 4 into H, and E into 6.")


def _dynamics(toys: xr.Dataset) -> Figure:
    count = toys.sizes["toy"]
    canvas, axes = style.panels(2 * count, columns=count)
    steps = np.arange(1, toys.sizes["step"] + 1)
    for number, (above, below) in enumerate(zip(axes[:count], axes[count:], strict=True)):
        toy = toys.isel(toy=number)
        for code in ("linear", "categorical"):
            above.plot(steps, toy[code], label=code)
        above.set(
            title=toy["toy"].item().replace("_", " "), xlabel="Step", ylabel="Coefficient", ylim=(-0.1, 1)
        )
        mesh = below.pcolormesh(steps, steps, toy["generalization"], cmap=style.DIVERGING, vmin=0, vmax=1)
        below.set(xlabel="Test step", ylabel="Training step", aspect=1)
    axes[0].legend()
    canvas.colorbar(mesh, ax=axes[count:], label="AUC")
    caption = (
        "Above: how far the category decoder's predictions follow the linear evidence and the category. "
        "Below: its generalization across steps."
    )
    return Figure("dynamics", canvas, caption)


def _edge_scores(edges: xr.Dataset) -> Figure:
    canvas, (ax,) = style.panels(1, size=(6, 2.6))
    shares = (edges[["score", "low", "high", "floor"]].squeeze("layer") - edges["chance"]) / (
        1 - edges["chance"]
    )
    names, errors = (
        edges["feature"].values,
        np.abs([shares[end] - shares["score"] for end in ("low", "high")]),
    )
    ax.bar(names, shares["score"], yerr=errors)
    ax.plot(names, shares["floor"], "_", color=style.COLOURS[1], markersize=24, markeredgewidth=2)
    ax.set_xticks(range(len(names)), names, rotation=30, ha="right")
    ax.set_ylabel("Score (0: chance, 1: perfect)")
    caption = (
        "Decoding from the 14 edges, with 95% intervals over stimuli. Orange: the floor from image identity."
    )
    return Figure("edges", canvas, caption)
