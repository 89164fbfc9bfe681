from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import run
from brainlayers.project.dropped import DROPPED, set_aside_dropped


def main(
    results: Annotated[Path, typer.Option(help="The folder of results, which a clone may lack.")],
    out: Annotated[list[Path], typer.Option(help="A file to write, for later stages to wait for.")],
) -> None:
    """Set aside the stores that `run` no longer lists, so that a clone hashes the same files as you do."""
    for path in set_aside_dropped():
        print(f"Moved {path} to {DROPPED}, since no stage makes it any more.")
    results.mkdir(parents=True, exist_ok=True)
    for path in out:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("ready\n", encoding="utf-8")


if __name__ == "__main__":
    run(main)
