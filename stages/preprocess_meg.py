import os
from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.meg.preprocess.subject import preprocess
from brainlayers.meg.recordings.settings import MegStudy, PreprocessMeg
from brainlayers.study.files.parts import read_part


def main(
    recording: Annotated[Path, typer.Option(help="A subject's meg.json, from index_study.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Clean one subject's raw MEG or EEG and cut it into epochs, or take in the subject's ready epochs."""
    # Loading MNE's compiled helpers takes a second, and the few calls here gain nothing from them.
    os.environ.setdefault("MNE_USE_NUMBA", "false")
    part = read_part(recording)
    study = read_settings(params, f"studies.{part.study}.meg", MegStudy)
    preprocess(part, study, read_settings(params, "preprocess_meg", PreprocessMeg), out)


if __name__ == "__main__":
    run(main)
