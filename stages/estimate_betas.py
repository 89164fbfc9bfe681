from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.core.store import write_store
from brainlayers.fmri.beta_store import KIND
from brainlayers.fmri.betas.settings import BetaSettings
from brainlayers.fmri.betas.subject import estimate_betas
from brainlayers.fmri.bold_store import BoldStore
from brainlayers.fmri.roi_store import RoiStore


def main(
    bold: Annotated[Path, typer.Option(help="One subject's store from preprocess_fmri.")],
    rois: Annotated[Path, typer.Option(help="That subject's store from define_rois.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Estimate each voxel's response to each stimulus with GLMdenoise: from all runs, halves and each run."""
    runs, regions = BoldStore(bold), RoiStore(rois)
    settings = read_settings(params, "estimate_betas", BetaSettings)
    with write_store(out, KIND, [runs, regions], {"estimate_betas": settings}) as store:
        estimate_betas(runs, regions.masks, settings, store)


if __name__ == "__main__":
    run(main)
