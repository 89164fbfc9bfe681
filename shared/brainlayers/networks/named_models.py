"""The networks that a name is enough to make: timm's, and our own before training."""

from torch import nn

from brainlayers.networks.building.architectures import initialise
from brainlayers.networks.building.paper_models import build_paper_model, paper_recipe, paper_title
from brainlayers.networks.model_settings import UNPUBLISHED, ModelSettings
from brainlayers.networks.model_store import Recipe

_PAPER_INPUT_SIZE = 120
_PIXEL_SCALE = 64


def create_model(settings: ModelSettings, place: str, fetch: bool = True) -> tuple[nn.Module, Recipe, str]:
    """The network, its recipe and its description. `place` names the settings in errors.

    Without `fetch`, published weights must exist but are left where they are.
    """
    untrained = f"untrained, with random weights (seed {settings.seed})"
    if (name := settings.architecture) in UNPUBLISHED:
        sizes = {"width": settings.width, "input_size": settings.input_size or _PAPER_INPUT_SIZE}
        recipe = paper_recipe(name, settings.layers, _PIXEL_SCALE, **sizes, **settings.unrolling(name))
        recipe.channels = settings.channels
        network = build_paper_model(recipe)
        initialise(network, "he", settings.seed)
        return network, recipe, f"{paper_title(recipe)}, {untrained}"

    # timm takes seconds to import.
    from brainlayers.networks.published.timm_models import create_timm_model

    network, recipe = create_timm_model(settings, place, fetch)
    if settings.pretrained:
        return network, recipe, f"timm's {recipe.architecture}, with its published weights"
    return network, recipe, f"timm's {recipe.architecture.split('.')[0]}, {untrained}"
