from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.core.store import write_store
from brainlayers.networks.building.train_settings import TrainSettings
from brainlayers.networks.model_store import KIND
from brainlayers.networks.training.trained_models import write_trained_model

RUNS = Path("data/derived/.training")


def main(
    name: Annotated[str, typer.Option(help="The entry under `train_cnn` in the parameter file.")],
    out: Out,
    runs: Annotated[Path, typer.Option(help="Where the state for resuming is kept.")] = RUNS,
    params: Params = PARAMS,
) -> None:
    """Train a convolutional network on class folders. After a kill, the same command resumes."""
    settings = read_settings(params, f"train_cnn.{name}", TrainSettings)
    with write_store(out, KIND, settings={"train_cnn": settings}) as store:
        write_trained_model(store, settings, runs, f"{params}: train_cnn.{name}")


if __name__ == "__main__":
    run(main)
