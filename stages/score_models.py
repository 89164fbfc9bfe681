from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import Name, read_settings
from brainlayers.core.store import write_store
from brainlayers.networks.building.train_settings import TrainSettings
from brainlayers.networks.model_settings import ModelSettings
from brainlayers.plan.run import open_results, read_run
from brainlayers.report.scorecard.results import KIND, scored_results, write_scorecard
from brainlayers.report.scorecard.settings import ScorecardSettings


def main(
    results: Annotated[Path, typer.Option(help="The folder of result stores, by study.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Rank each study's models on fit, on the order of their layers over areas, and on that over time."""
    settings = read_settings(params, "score_models", ScorecardSettings)
    loaded = read_settings(params, "models", dict[Name, ModelSettings])
    trained = read_settings(params, "train_cnn", dict[Name, TrainSettings])
    studies = scored_results(open_results(results, read_run(params)))
    inputs = [result for study in studies.values() for result in study.values()]
    with write_store(out, KIND, inputs, {"score_models": settings}) as store:
        write_scorecard(store, studies, loaded | trained, settings)


if __name__ == "__main__":
    run(main)
