from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.examples.objects_sim.settings import ObjectStudySettings
from brainlayers.examples.objects_sim.study import write_study


def main(
    name: Annotated[
        str, typer.Option(help="The study's name under `simulate_objects` in the parameter file.")
    ],
    model: Annotated[Path, typer.Option(help="The store of the network whose layers drive the areas.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Write a simulated study: fMRI as raw BIDS, EEG as epochs, and the truth under derivatives/truth."""
    write_study(name, model, read_settings(params, f"simulate_objects.{name}", ObjectStudySettings), out)


if __name__ == "__main__":
    run(main)
