from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.study.watching.index import write_index


def main(
    study: Annotated[str, typer.Option(help="The study's name under `studies` in the parameter file.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Fingerprint each part of a study, so that a changed file reruns only the stages that read it."""
    write_index(study, Path(read_settings(params, f"studies.{study}.folder", str)), out)


if __name__ == "__main__":
    run(main)
