"""How `fit_rsa` grows with simulated subjects who, as in NSD, each saw 9,000 images of their own."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
import xarray as xr

from benchmarks.rows import alone, duration, peak_gb, timed
from brainlayers.analyses.rsa.analysis import analyse
from brainlayers.analyses.rsa.results import KIND, write_results
from brainlayers.core.arrays import Array
from brainlayers.core.store import Store, write_store
from brainlayers.matching.brain import read_brain
from brainlayers.matching.settings import RsaSettings
from brainlayers.networks import layer_store
from brainlayers.study import response_store

_SHARED, _OWN, _ROIS, _CHANNELS = 1000, 9000, 4, 128
_LAYERS = ("early", "late")


def main(subjects: Annotated[list[int] | None, typer.Argument(help="2, 4 and 8 by default.")] = None) -> None:
    print("| Subjects | Images | Block | Time | Peak memory | Unweighted | Weighted |\n" + "|---" * 7 + "|")
    for n_subjects in subjects or (2, 4, 8):
        with TemporaryDirectory() as folder:
            alone(partial(write_study, Path(folder), n_subjects))
            print(f"| {n_subjects} | {' | '.join(alone(partial(fit, Path(folder))))} |", flush=True)


def write_study(folder: Path, n_subjects: int) -> None:
    """Each ROI reads an eighth of the channels of `late`."""
    rng, ids = np.random.default_rng(0), np.arange(_SHARED + _OWN * n_subjects).astype(str)
    layers = {name: _layer(len(ids), seed) for seed, name in enumerate(_LAYERS)}
    with write_store(folder / "net.zarr", layer_store.KIND) as store:
        writer = layer_store.LayerWriter(store, "net", "simulated", ids.tolist())
        for name, values in layers.items():
            writer.append(name, values)
    with write_store(folder / "responses.zarr", response_store.KIND) as store:
        for roi in range(_ROIS):
            subjects = {}
            for number in range(n_subjects):
                rows = np.r_[:_SHARED, _SHARED + _OWN * number : _SHARED + _OWN * (number + 1)]
                signal = layers["late"][rows, roi::8].reshape(len(rows), -1)
                halves = signal + 1.5 * rng.standard_normal((2, *signal.shape), np.float32)
                arrays = {
                    "responses": (("stimulus", "unit"), halves.mean(axis=0)),
                    "halves": (("half", "stimulus", "unit"), halves),
                }
                subjects[f"sub-{number}"] = xr.Dataset(arrays, {"stimulus": ids[rows]})
            response_store.write_patterns(store, f"roi{roi}", subjects)


def fit(folder: Path) -> list[str]:
    """The table's cells, with the planted layer's mean scores."""
    responses, settings = response_store.ResponseStore(folder / "responses.zarr"), RsaSettings()
    models = [layer_store.LayerStore(folder / "net.zarr")]

    def run() -> tuple[int, int]:
        brain = read_brain(responses, None, settings)
        with write_store(folder / "rsa.zarr", KIND) as store:
            write_results(store, responses, models, brain, analyse(brain, models, settings))
        return brain.pairs.n_objects, len(brain.pairs.blocks)

    (n_images, n_blocks), seconds = timed(run)
    result = Store(folder / "rsa.zarr")
    planted = result.table("scores").query("layer == 'late'")
    if result.table("best")["best_layer"].tolist() != ["late"] * 2 * _ROIS or planted["p"].max() > 0.01:
        raise AssertionError("The planted layer was not found in every ROI.")
    scores = [f"{score:.3f}" for score in planted.groupby("measure")["score"].mean()]
    return [f"{n_images:,}", f"{n_images / n_blocks:.0f}", duration(seconds), f"{peak_gb():.1f} GB", *scores]


def _layer(n_images: int, seed: int) -> Array:
    """images × channels × positions. The channels share 30 causes, in the same way for any `n_images`."""
    rng = np.random.default_rng([1, seed])
    mixing = rng.normal(0, 30**-0.5, (30, _CHANNELS * 9)).astype(np.float32)
    units = rng.standard_normal((n_images, 30), np.float32) @ mixing
    return (units + rng.standard_normal(units.shape, np.float32)).clip(0).reshape(n_images, _CHANNELS, 9)


if __name__ == "__main__":
    typer.run(main)
