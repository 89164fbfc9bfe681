"""The settings that the recurrent network has, whether it is trained or not."""

from typing import Annotated

from pydantic import Field

from brainlayers.core.params import Settings

_STEPS, _IMAGE_STEPS = 6, 1


class UnrollingSettings(Settings):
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
