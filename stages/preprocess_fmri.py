from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.core.store import write_store
from brainlayers.fmri.bold_store import KIND
from brainlayers.fmri.preprocess.runs import describe_runs
from brainlayers.fmri.preprocess.subject import preprocess
from brainlayers.fmri.runs.settings import BoldStudy, PreprocessSettings
from brainlayers.study.files.parts import read_part


def main(
    bold: Annotated[Path, typer.Option(help="One subject's bold.json, from index_study.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Correct a subject's BOLD runs for motion and physiology, or take fMRIPrep's, and mask the brain."""
    part = read_part(bold)
    settings = read_settings(params, "preprocess_fmri", PreprocessSettings)
    study = read_settings(params, f"studies.{part.study}.bold", BoldStudy)
    runs = describe_runs(part.folder, part.subject, study, settings)
    with write_store(out, KIND, [part], {"preprocess_fmri": settings, "bold": study}) as store:
        store.attrs["subject"] = part.subject
        preprocess(runs, settings, store)


if __name__ == "__main__":
    run(main)
