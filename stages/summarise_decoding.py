from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.analyses.decoding.group.settings import SummarySettings
from brainlayers.analyses.decoding.group.summary import summarise
from brainlayers.analyses.decoding.score_store import ScoreStore
from brainlayers.core.params import read_settings
from brainlayers.core.plan import planned_subjects
from brainlayers.core.store import write_store
from brainlayers.meg.decoding_store import KIND
from brainlayers.meg.epoch_store import EpochStore


def main(
    study: Annotated[str, typer.Option(help="The study whose subjects under `run.meg` are summarised.")],
    scores: Annotated[Path, typer.Option(help="The folder of their stores from decode_meg.")],
    epochs: Annotated[Path, typer.Option(help="The folder of their stores from preprocess_meg.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Test which features a study's recordings carry, when each begins and peaks, and in what order."""
    settings = read_settings(params, "summarise_decoding", SummarySettings)
    subjects = planned_subjects(params, "meg", study)
    decoded = [ScoreStore(scores / f"{subject}.zarr") for subject in subjects]
    recorded = [EpochStore(epochs / f"{subject}.zarr") for subject in subjects]
    with write_store(out, KIND, [*decoded, *recorded], {"summarise_decoding": settings}) as store:
        summarise(store, decoded, recorded, settings)


if __name__ == "__main__":
    run(main)
