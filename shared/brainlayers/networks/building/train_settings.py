"""Settings of `train_cnn`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from brainlayers.core.params import Settings

SMALLEST_INPUT = {"ventral": 39, "characters": 6, "recurrent": 16}
_STEPS, _IMAGE_STEPS = 6, 1


class UnrollingSettings(Settings):
    """The settings that the recurrent network has, whether it is trained or not."""

    steps: Annotated[int, Field(ge=3, le=50)] | None = None
    """For `recurrent` only: the time steps that it runs; null for 6. Its top area starts at the third."""
    image_steps: Annotated[int, Field(ge=1)] | None = None
    """For `recurrent` only: the steps during which the image is shown; null for 1, a flash."""

    def unrolling(self, architecture: str) -> dict[str, int]:
        """The arguments that `architecture` takes from these settings, or a `ValueError`."""
        if architecture != "recurrent":
            if self.steps or self.image_steps:
                raise ValueError(
                    f"steps and image_steps apply only to recurrent, not to {architecture}. Set them to null."
                )
            return {}
        steps, image_steps = self.steps or _STEPS, self.image_steps or _IMAGE_STEPS
        if image_steps > steps:
            raise ValueError(f"image_steps is {image_steps}, but should be at most steps, {steps}.")
        return {"steps": steps, "image_steps": image_steps}


class TrainSettings(UnrollingSettings):
    images: str
    """A folder or zip of class folders, which may lie under `train/` and `val/` or `test/`."""
    architecture: Literal["ventral", "characters", "recurrent"] = "ventral"
    """The fMRI paper's two-branch network, the MEG paper's character CNN, or one with lateral recurrence."""
    width: float = Field(default=0.25, gt=0, le=2)
    """The number of filters in each stage, as a share of the full network's."""
    image_size: int = Field(default=80, ge=6, le=512)
    """Pixels to which each training image's central square is scaled (paper: 130)."""
    crop_size: int = Field(default=72, le=256)
    """Pixels of the random crops, and so of the network's input (paper: 120)."""
    mirror: bool = False
    """Whether to flip half of the crops from left to right. Never for characters."""
    pixel_scale: float = Field(default=64, gt=0)
    """Grey levels, from mid-grey, that make an input of 1. Use 1 with the paper's initialisation."""
    initialisation: Literal["he", "paper"] = "he"
    """Gaussian weights with He's spread, or with the fMRI paper's 0.01."""
    optimizer: Literal["sgd", "adam"] = "sgd"
    """The fMRI paper uses SGD, and the MEG paper Adam."""
    learning_rate: float = Field(default=0.01, gt=0)
    """At the start of training. 0.001 suits Adam."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """SGD's momentum, or Adam's first beta."""
    weight_decay: float = Field(default=0.0005, ge=0)
    """The L2 penalty on all parameters."""
    drop_at: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (0.8,)
    """Shares of training after which the learning rate falls tenfold (paper: three such drops)."""
    batch_size: int = Field(default=32, ge=1)
    """Images in each step (paper: 128)."""
    epochs: float = Field(default=7, gt=0)
    """Passes through the training images (paper: 74)."""
    checkpoints: int = Field(default=8, ge=2, le=200)
    """Evenly spaced sets of weights to keep, counting the untrained and the final one."""
    held_out: float = Field(default=0.2, gt=0, lt=1)
    """The share of each class on which accuracy is measured, if `images` has no split of its own."""
    layers: Annotated[list[str], Field(min_length=1)] | None = None
    """The stages to tap, such as `[conv1, norm1, pool1]`; null for the main layers."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Fixes the first weights, the split, the order of the images and the crops."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.unrolling(self.architecture)
        smallest = SMALLEST_INPUT[self.architecture]
        if not smallest <= self.crop_size <= self.image_size:
            raise ValueError(
                f"crop_size is {self.crop_size}, but should be from {smallest} up to image_size, "
                f"{self.image_size}."
            )
        return self
