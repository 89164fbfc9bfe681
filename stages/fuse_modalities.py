from pathlib import Path
from typing import Annotated

import typer

from brainlayers.core.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.core.plan import planned_subjects, shuffles_labels
from brainlayers.core.store import Store, write_store
from brainlayers.fusion.results import KIND, fuse
from brainlayers.fusion.settings import FusionSettings
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.study.parts import read_part
from brainlayers.study.stimuli import read_stimuli


def main(
    rsa: Annotated[Path, typer.Option(help="The study's store from fit_rsa.")],
    epochs: Annotated[Path, typer.Option(help="The folder of its subjects' stores from preprocess_meg.")],
    stimuli: Annotated[Path, typer.Option(help="The study's stimuli.json, from index_study.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Match the RDMs of MEG or EEG at each time with each ROI and each layer, and find what they share."""
    settings = read_settings(params, "fuse_modalities", FusionSettings)
    part, fitted = read_part(stimuli), Store(rsa, "rsa")
    recorded = [EpochStore(epochs / f"{name}.zarr") for name in planned_subjects(params, "meg", part.study)]
    with write_store(out, KIND, [fitted, part, *recorded], {"fuse_modalities": settings}) as store:
        fuse(store, fitted, recorded, read_stimuli(part.folder), settings, shuffle=shuffles_labels(params))


if __name__ == "__main__":
    run(main)
