from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.core.store import write_store
from brainlayers.networks.extraction_settings import ExtractionSettings
from brainlayers.networks.layer_store import KIND
from brainlayers.networks.layer_writing import write_layers
from brainlayers.networks.model_store import ModelStore
from brainlayers.networks.models import load_network
from brainlayers.study.files.parts import read_part
from brainlayers.study.files.stimuli import COLUMNS, image_paths, read_stimuli


def main(
    stimuli: Annotated[Path, typer.Option(help="The study's indexed images.json, or stimuli.json.")],
    model: Annotated[Path, typer.Option(help="A store from train_cnn, load_model or load_own_model.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Show each of a study's images to a network, and store what its layers put out."""
    settings = read_settings(params, "extract_layers", ExtractionSettings)
    part, model_store = read_part(stimuli), ModelStore(model)
    # Sorted, so that the order of the table's rows cannot change the store.
    table = read_stimuli(part.folder, COLUMNS["images"]).sort_index()
    images = dict(zip(table.index, image_paths(table, part.folder), strict=True))
    with write_store(out, KIND, [part, model_store], {"extract_layers": settings}) as store:
        write_layers(store, out, load_network(model_store), images, settings)


if __name__ == "__main__":
    run(main)
