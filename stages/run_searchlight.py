from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.analyses.searchlight.results import KIND, write_searchlight
from brainlayers.analyses.searchlight.settings import SearchlightSettings
from brainlayers.analyses.searchlight.subject import modelled_objects, read_model_rdms, read_subject
from brainlayers.core.params import read_settings
from brainlayers.core.plan import planned_subjects, shuffles_labels
from brainlayers.core.store import Store, write_store
from brainlayers.fmri.beta_store import BetaStore
from brainlayers.fmri.bold_store import BoldStore
from brainlayers.study.files.parts import read_part
from brainlayers.study.files.stimuli import COLUMNS, read_stimuli
from brainlayers.study.response_store import ResponseStore


def main(
    betas: Annotated[Path, typer.Option(help="The folder of the study's betas, one store for each subject.")],
    bold: Annotated[Path, typer.Option(help="The folder of its preprocessed runs, for their voxel grids.")],
    responses: Annotated[Path, typer.Option(help="Its store of responses, for the images that RSA used.")],
    rsa: Annotated[Path, typer.Option(help="Its result of fit_rsa, for the layers' RDMs.")],
    stimuli: Annotated[Path, typer.Option(help="The study's indexed objects.json, or stimuli.json.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Map how well each layer's RDM matches that of a sphere around each voxel, as NIfTI files."""
    settings = read_settings(params, "run_searchlight", SearchlightSettings)
    part, shuffle = read_part(stimuli), shuffles_labels(params)
    names = planned_subjects(params, "bold", part.study)
    fitted, selected = Store(rsa, "rsa"), ResponseStore(responses)
    rdms, objects = (
        read_model_rdms(fitted),
        modelled_objects(selected, read_stimuli(part.folder, COLUMNS["objects"])["object"]),
    )
    stores = [(BetaStore(betas / f"{name}.zarr"), BoldStore(bold / f"{name}.zarr")) for name in names]
    centre = fitted.settings["fit_rsa"]["centre"]
    subjects = [
        read_subject(*pair, rdms, objects, settings, centre=centre, shuffle=shuffle) for pair in stores
    ]
    inputs = [part, fitted, selected, *(store for pair in stores for store in pair)]
    with write_store(out, KIND, inputs, {"run_searchlight": settings}) as store:
        write_searchlight(store, subjects, settings)
        store.attrs["centred"] = centre


if __name__ == "__main__":
    run(main)
