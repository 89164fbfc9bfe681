"""What every stage script shares: its common options, and errors without a traceback."""

import atexit
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from brainlayers.core.errors import InputError

PARAMS = Path("params.yaml")
Params = Annotated[Path, typer.Option(help="The parameter file.")]
Out = Annotated[Path, typer.Option(help="Where to write the result.")]


def run(main: Callable[..., None]) -> None:
    """Run a function as a stage's command line."""
    # The imported libraries are a million objects that never die. Searching them for garbage takes seconds.
    gc.freeze()
    atexit.register(gc.freeze)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    run_app(app)


def run_app(app: typer.Typer) -> None:
    try:
        app()
    except InputError as error:
        for problem in error.problems:
            print(f"error: {problem}", file=sys.stderr)
        sys.exit(1)
