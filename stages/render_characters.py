from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.characters.settings import CharacterSettings
from brainlayers.characters.study import write_characters
from brainlayers.core.params import read_settings


def main(
    name: Annotated[str, typer.Option(help="The entry under `render_characters` in the parameter file.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Draw the morphed characters as a study folder: one image per trial, with its seven features."""
    write_characters(name, read_settings(params, f"render_characters.{name}", CharacterSettings), out)


if __name__ == "__main__":
    run(main)
