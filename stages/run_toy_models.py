from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.analyses.virtual_sensors.layers.feature_table import read_features, shuffle_features
from brainlayers.analyses.virtual_sensors.layers.settings import ToySettings
from brainlayers.analyses.virtual_sensors.toy_results import displays_of, write_toys
from brainlayers.characters.design import FEATURES
from brainlayers.core.params import read_settings
from brainlayers.core.plan import shuffles_labels
from brainlayers.core.store import write_store
from brainlayers.study.files.parts import read_part
from brainlayers.study.files.stimuli import STIMULI_FILE


def main(
    stimuli: Annotated[Path, typer.Option(help="The stimuli.json of a study from render_characters.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Decode the single-layer, recurrent and deep toy architectures, and the model that sees 14 edges."""
    settings = read_settings(params, "run_toy_models", ToySettings)
    part = read_part(stimuli)
    table = read_features(part.folder, FEATURES)
    displays = displays_of(table["object"], part.folder / STIMULI_FILE)
    if shuffles_labels(params):
        table = shuffle_features(table, settings.seed)
    with write_store(out, "toy_models", [part], {"run_toy_models": settings}) as store:
        write_toys(store, displays, table, settings)


if __name__ == "__main__":
    run(main)
