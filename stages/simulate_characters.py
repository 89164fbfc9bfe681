import os
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.examples.characters_sim.settings import SimulateCharacters
from brainlayers.examples.characters_sim.study import write_study


def main(
    name: Annotated[str, typer.Option(help="An entry under `simulate_characters` in the parameter file.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Simulate the MEG paper's study: raw 306-channel recordings, forward models and behaviour."""
    # MNE takes longer to compile its forward model than to run it uncompiled for all subjects.
    os.environ.setdefault("MNE_USE_NUMBA", "false")
    write_study(name, read_settings(params, f"simulate_characters.{name}", SimulateCharacters), out)


if __name__ == "__main__":
    run(main)
