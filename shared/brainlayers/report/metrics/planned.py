"""The result stores that `run` asks for, in the order that the report tells them."""

from pathlib import Path

from brainlayers.core.store import Store
from brainlayers.report.metrics.settings import RunSettings


def result_names(run: RunSettings) -> list[str]:
    """Each store's path below the results folder, without `.zarr`."""
    return [
        *(f"{study}/rsa" for study in run.rsa + run.ceilings),
        *(f"{study}/fusion" for study in run.fusion + run.time_rsa),
        *(f"{study}/sensor_encoding" for study in run.sensor_encoding),
        *(f"{study}/encoding" for study in run.encoding),
        *(f"{study}/searchlight" for study in run.searchlight),
        *(f"{study}/categories" for study in run.categories),
        *(f"{study}/decoding" for study in run.decoding),
        *(f"{study}/sources" for study in run.sources),
        *(f"{study}/behaviour" for study in run.behaviour),
        *(f"{study}/layer_categories" for study in run.layer_categories),
        *(f"{pair.study}/checkpoints/{pair.model}" for pair in run.checkpoints.values()),
        *(f"{study}/sensors/{model}" for study in run.sensors for model in run.sensor_models),
        *(f"{study}/toy_models" for study in run.toy_models),
        *(f"{study}/order" for study in run.order),
        *(f"{study}/fmri" for study in run.fmri),
    ]


def open_results(folder: Path, run: RunSettings) -> dict[str, Store]:
    return {name: Store(folder / f"{name}.zarr") for name in result_names(run)}
