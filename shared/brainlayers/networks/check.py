"""Building a network without its published weights, to see that its layers exist."""

from brainlayers.networks.model_settings import ModelSettings, OwnModelSettings
from brainlayers.networks.named_models import create_model
from brainlayers.networks.own_models import create_own_model
from brainlayers.networks.taps import layer_shapes


def check_layers(settings: ModelSettings | OwnModelSettings, place: str) -> None:
    if isinstance(settings, OwnModelSettings):
        network, recipe = create_own_model(settings, place)
    else:
        network, recipe, _ = create_model(settings.model_copy(update={"pretrained": False}), place)
    layer_shapes(network, recipe, place)
