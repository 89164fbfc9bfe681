from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.analyses.sources.localize import localize
from brainlayers.analyses.sources.settings import LocalizeSources
from brainlayers.core.params import read_settings
from brainlayers.core.plan import planned_subjects, shuffles_labels
from brainlayers.meg.decoding_store import DecodingStore
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.study.files.parts import read_part


def main(
    anatomy: Annotated[Path, typer.Option(help="The study's anatomy.json, from index_study.")],
    epochs: Annotated[Path, typer.Option(help="The folder of its subjects' stores from preprocess_meg.")],
    decoding: Annotated[Path, typer.Option(help="Its store from summarise_decoding.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Map where in the brain each feature is coded when it decodes best, and test that across subjects."""
    part = read_part(anatomy)
    settings = read_settings(params, "localize_sources", LocalizeSources)
    subjects = [EpochStore(epochs / f"{name}.zarr") for name in planned_subjects(params, "meg", part.study)]
    localize(part, subjects, DecodingStore(decoding), settings, shuffles_labels(params), out)


if __name__ == "__main__":
    run(main)
