from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.networks.controls.extraction import write_controls
from brainlayers.networks.controls.settings import ControlSettings
from brainlayers.networks.extraction_settings import Background
from brainlayers.study.files.parts import read_part


def main(
    stimuli: Annotated[Path, typer.Option(help="The study's indexed controls.json, or stimuli.json.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Run the control models on a study's stimuli, and write one layer store for each into a folder."""
    settings = read_settings(params, "extract_controls", ControlSettings)
    background = read_settings(params, "extract_layers.background", Background).root
    for model, reason in write_controls(read_part(stimuli), settings, background, out).items():
        print(f"Skipped the {model} model: {reason}.")


if __name__ == "__main__":
    run(main)
