"""Whether a network can be made and tapped, without training it or fetching its published weights."""

from brainlayers.networks.building.train_settings import SMALLEST_INPUT, TrainSettings
from brainlayers.networks.model_settings import UNPUBLISHED, ModelSettings, OwnModelSettings
from brainlayers.networks.timm_names import surely_in_timm


def check_model(settings: ModelSettings | OwnModelSettings | TrainSettings, place: str) -> None:
    """`place` names the settings in errors. Quick for a known model with its default layers and size."""
    if not _surely_sound(settings):
        _build_and_tap(settings, place)


def _surely_sound(settings: ModelSettings | OwnModelSettings | TrainSettings) -> bool:
    if isinstance(settings, TrainSettings):
        return not settings.layers
    if isinstance(settings, OwnModelSettings) or settings.layers or settings.channels:
        return False
    if settings.architecture in UNPUBLISHED:
        return not settings.input_size or settings.input_size >= SMALLEST_INPUT[settings.architecture]
    return not settings.input_size and surely_in_timm(settings.architecture, settings.pretrained)


def _build_and_tap(settings: ModelSettings | OwnModelSettings | TrainSettings, place: str) -> None:
    # torch takes seconds to import.
    from brainlayers.networks.building.paper_models import build_paper_model, training_recipe
    from brainlayers.networks.building.taps import layer_shapes
    from brainlayers.networks.named_models import create_model
    from brainlayers.networks.own.models import create_own_model

    if isinstance(settings, OwnModelSettings):
        network, recipe = create_own_model(settings, place)
    elif isinstance(settings, TrainSettings):
        recipe = training_recipe(settings, n_classes=2)
        network = build_paper_model(recipe)
    else:
        network, recipe, _ = create_model(settings, place, fetch=False)
    layer_shapes(network, recipe, place)
