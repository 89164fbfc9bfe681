"""Settings of `load_model` and `load_own_model`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from brainlayers.core.params import Settings
from brainlayers.networks.building.train_settings import UnrollingSettings

UNPUBLISHED = ("ventral", "recurrent")

Layers = Annotated[list[str], Field(min_length=1)]
ChannelPlace = Literal["first", "last"]
Spread = Annotated[float, Field(gt=0)]


class ModelSettings(UnrollingSettings):
    architecture: str
    """A timm name, such as `vgg16.tv_in1k`; or `ventral` or `recurrent`, as in `train_cnn` but untrained."""
    pretrained: bool = True
    """Whether to download the published weights. If not, the weights are random."""
    width: float = Field(default=1, gt=0, le=2)
    """For `ventral` and `recurrent`: the number of filters in each stage, as a share of the full size."""
    input_size: Annotated[int, Field(ge=8, le=2048)] | None = None
    """Pixels to which each stimulus is scaled; null for the model's own size."""
    layers: Layers | None = None
    """Names of the modules to tap; null for the end of each of the model's stages."""
    channels: dict[str, ChannelPlace] = Field(default_factory=dict)
    """Where a layer has its channels, as in `{blocks.0: last}`. For any other layer it is found."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Fixes the weights of a network that is not pretrained."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        name = self.architecture
        if name in UNPUBLISHED and self.pretrained:
            raise ValueError(f"{name} has no published weights. Set pretrained to false, or use train_cnn.")
        if name not in UNPUBLISHED and self.width != 1:
            raise ValueError(f"width applies only to ventral and recurrent, not to {name}. Remove it.")
        self.unrolling(name)
        return self


class OwnModelSettings(Settings):
    code: str
    """A Python file that defines the network. It is run, so use only code that you trust."""
    factory: str
    """The function or class in `code` that returns the `torch.nn.Module`."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for `factory`."""
    weights: str
    """The network's state dict, as `.safetensors` or from `torch.save`. Only tensors are read from it."""
    also_reads: list[str] = Field(default_factory=list)
    """Files or folders to watch, which `code` imports or reads by a name that it computes as it runs."""
    layers: Layers
    """Names of the modules to tap, as `named_modules()` gives them."""
    channels: dict[str, ChannelPlace] = Field(default_factory=dict)
    """Where a layer has its channels, as in `{v1: last}`. For any other layer it is found."""
    input_size: int = Field(default=224, ge=8, le=2048)
    """Pixels to which each stimulus is scaled."""
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    """Subtracted from red, green and blue, which run from 0 to 1. The default is ImageNet's."""
    std: tuple[Spread, Spread, Spread] = (0.229, 0.224, 0.225)
    """Red, green and blue are then divided by these."""
    interpolation: Literal["bilinear", "bicubic", "lanczos", "nearest"] = "bilinear"
    """How stimuli are scaled."""
