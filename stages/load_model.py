from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.params import read_settings
from brainlayers.core.store import write_store
from brainlayers.networks.model_settings import ModelSettings
from brainlayers.networks.model_store import KIND
from brainlayers.networks.named_models import create_model
from brainlayers.networks.saving import write_model


def main(
    name: Annotated[str, typer.Option(help="The entry under `models` in the parameter file.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Store a timm model, pretrained or not, or `ventral` or `recurrent` untrained."""
    settings = read_settings(params, f"models.{name}", ModelSettings)
    place = f"{params}: models.{name}"
    network, recipe, description = create_model(settings, place)
    with write_store(out, KIND, settings={"models": settings}) as store:
        write_model(store, network, recipe, description, place)


if __name__ == "__main__":
    run(main)
