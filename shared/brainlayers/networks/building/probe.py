"""A sample of a network's responses to fixed images, by which a rebuilt one is known to be the same."""

from collections.abc import Mapping

import torch

from brainlayers.networks.layer_store import Label

_UNITS = 512
# As a share of the responses' length. Processors differ by far less, and another epsilon by far more.
_TOLERANCE = 1e-3


def probe_images(size: int) -> torch.Tensor:
    """Two images of noise. With one, a layer that puts tokens or time before the images would pass."""
    return 4 * torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(0), device="cpu") - 2


def sample(responses: Mapping[Label, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Evenly spaced values of each layer, by its name."""
    return {
        label.name: values.flatten()[torch.arange(_UNITS) * values.numel() // _UNITS]
        for label, values in responses.items()
    }


def differing(stored: Mapping[str, torch.Tensor], rebuilt: Mapping[str, torch.Tensor]) -> list[str]:
    """The layers in which two samples disagree."""
    return [
        name
        for name in {**rebuilt, **stored}
        if name not in stored or name not in rebuilt or not _close(stored[name], rebuilt[name])
    ]


def _close(first: torch.Tensor, second: torch.Tensor) -> bool:
    first, second = first.nan_to_num().double(), second.nan_to_num().double()
    return bool((first - second).norm() <= _TOLERANCE * first.norm())
