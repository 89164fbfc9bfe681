from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.core.store import write_store
from brainlayers.networks.model_settings import OwnModelSettings
from brainlayers.networks.model_store import KIND
from brainlayers.networks.own.models import create_own_model
from brainlayers.networks.saving import write_model


def main(
    name: Annotated[str, typer.Option(help="The entry under `own_models` in the parameter file.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Store your own network, from a Python factory, a weights file and the names of its layers."""
    settings = read_settings(params, f"own_models.{name}", OwnModelSettings)
    place = f"{params}: own_models.{name}"
    network, recipe = create_own_model(settings, place)
    with write_store(out, KIND, settings={"own_models": settings}) as store:
        write_model(store, network, recipe, f"the study's own network, {settings.factory}", place)


if __name__ == "__main__":
    run(main)
