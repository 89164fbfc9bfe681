from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.plan import planned_subjects
from brainlayers.core.store import write_store
from brainlayers.fmri.beta_store import BetaStore
from brainlayers.fmri.bold_store import BoldStore
from brainlayers.fmri.roi_store import RoiStore
from brainlayers.fmri.summary import KIND, SubjectStores, summarise


def main(
    study: Annotated[str, typer.Option(help="The study, whose subjects are listed under `run.bold`.")],
    bold: Annotated[Path, typer.Option(help="The folder of its stores from preprocess_fmri.")],
    rois: Annotated[Path, typer.Option(help="The folder of its stores from define_rois.")],
    betas: Annotated[Path, typer.Option(help="The folder of its stores from estimate_betas.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Gather each subject's fMRI quality figures and maps, and rank the subjects by reliability."""
    names = [f"{subject}.zarr" for subject in planned_subjects(params, "bold", study)]
    subjects = [
        SubjectStores(BoldStore(bold / name), RoiStore(rois / name), BetaStore(betas / name))
        for name in names
    ]
    inputs = [store for subject in subjects for store in (subject.bold, subject.rois, subject.betas)]
    settings = {section: values for store in inputs for section, values in store.settings.items()}
    with write_store(out, KIND, inputs, settings) as store:
        summarise(subjects, store)


if __name__ == "__main__":
    run(main)
