from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.analyses.categories.results import KIND, write_results
from brainlayers.analyses.categories.rois import decode_rois
from brainlayers.analyses.categories.samples import read_categories
from brainlayers.analyses.categories.settings import CategorySettings
from brainlayers.core.params import read_settings
from brainlayers.core.plan import shuffles_labels
from brainlayers.core.store import write_store
from brainlayers.study.files.parts import read_part
from brainlayers.study.response_store import ResponseStore


def main(
    responses: Annotated[Path, typer.Option(help="The store from select_voxels or import_responses.")],
    stimuli: Annotated[Path, typer.Option(help="The study's indexed objects.json, or stimuli.json.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Decode the stimuli's categories from each ROI with a linear SVM, on held-out objects or runs."""
    settings = read_settings(params, "decode_categories", CategorySettings)
    part, brain = read_part(stimuli), ResponseStore(responses)
    results = decode_rois(brain, read_categories(part.folder), settings, shuffle=shuffles_labels(params))
    with write_store(out, KIND, [part, brain], {"decode_categories": settings}) as store:
        write_results(store, results, settings.protocol)


if __name__ == "__main__":
    run(main)
