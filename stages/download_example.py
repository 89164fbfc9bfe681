from typing import Annotated

import typer

from brainlayers.runtime.stage import Out, run
from brainlayers.examples.real.studies import write_example


def main(name: Annotated[str, typer.Option(help="objects92, haxby or meg_sample.")], out: Out) -> None:
    """Download a real example, check its hash, and write it as a study folder."""
    write_example(name, out)


if __name__ == "__main__":
    run(main)
