"""The recipe of one of `ARCHITECTURES`, trained or not."""

from torch import nn

from brainlayers.networks.building.architectures import ARCHITECTURES, MAIN_LAYERS, TITLES
from brainlayers.networks.building.train_settings import TrainSettings
from brainlayers.networks.model_store import Preprocessing, Recipe
from brainlayers.study.images import MID_GREY


def paper_recipe(
    architecture: str, layers: list[str] | None, pixel_scale: float, **arguments: float
) -> Recipe:
    """`arguments` are those of the architecture's function, and must include `input_size`."""
    preprocessing = Preprocessing(
        size=int(arguments["input_size"]),
        mean=(MID_GREY / 255,) * 3,
        std=(pixel_scale / 255,) * 3,
        interpolation="bilinear",
    )
    return Recipe(
        source="paper",
        architecture=architecture,
        arguments=arguments,
        layers=layers or MAIN_LAYERS[architecture],
        preprocessing=preprocessing,
    )


def training_recipe(settings: TrainSettings, n_classes: int) -> Recipe:
    sizes = {"n_classes": n_classes, "width": settings.width, "input_size": settings.crop_size}
    sizes |= settings.unrolling(settings.architecture)
    return paper_recipe(settings.architecture, settings.layers, settings.pixel_scale, **sizes)


def build_paper_model(recipe: Recipe) -> nn.Module:
    return ARCHITECTURES[recipe.architecture](**recipe.arguments)


def paper_title(recipe: Recipe) -> str:
    arguments = recipe.arguments
    title = TITLES[recipe.architecture] + ("" if arguments["width"] == 1 else " at {width:.0%} width")
    if "steps" in arguments:
        title += " (shown the image for {image_steps} of {steps} steps)"
    return title.format(**arguments)
