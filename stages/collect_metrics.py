from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.store import Store
from brainlayers.plan.run import open_results, read_run
from brainlayers.report.metrics.files import write_metrics


def main(
    results: Annotated[Path, typer.Option(help="The folder of result stores, by study.")],
    scorecard: Annotated[Path, typer.Option(help="The store from score_models.")],
    intervals: Annotated[Path, typer.Option(help="Where to write the scores' 95% intervals.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Write the results' headline numbers as JSON, for git and `dvc metrics diff`."""
    stores = open_results(results, read_run(params))
    write_metrics(stores, Store(scorecard), out, intervals)


if __name__ == "__main__":
    run(main)
