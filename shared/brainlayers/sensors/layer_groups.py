"""A network's layers, grouped by shape and made ready for projection."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.core.limits import require_memory
from brainlayers.core.progress import progress
from brainlayers.networks.layer_store import Layer
from brainlayers.sensors.projection import draw_sensors, joint_gram, sensor_factor
from brainlayers.sensors.settings import ProjectionSettings

_BLOCK_VALUES = 2**24


@dataclass(frozen=True)
class Network:
    """The layers that vary across stimuli, first to last."""

    names: list[str]
    groups: list[Array]
    """For each shape, the numbers of the layers that have it."""
    factors: list[Array]
    """Each group's `sensor_factor`."""
    last_gram: Array
    """The Gram matrix of the last layer's units."""

    def project(self, n_sensors: int, rng: np.random.Generator) -> Array:
        """stimuli × sensors × layers."""
        sensors = np.empty((len(self.last_gram), n_sensors, len(self.names)), np.float32)
        for group, factor in zip(self.groups, self.factors, strict=True):
            sensors[..., group] = draw_sensors(factor, len(group), n_sensors, rng)
        return sensors

    @property
    def comparable(self) -> Array:
        """layers × layers: whether the two share their projection, so that a decoder can generalize."""
        shared = np.zeros((len(self.names),) * 2, bool)
        for group in self.groups:
            shared[np.ix_(group, group)] = True
        return shared


def read_network(layers: Sequence[Layer], settings: ProjectionSettings) -> Network:
    """Read each layer once. Those that are constant, or not finite, are left out."""
    by_shape: dict[tuple[int, ...], list[Layer]] = {}
    for layer in layers:
        by_shape.setdefault(layer.shape, []).append(layer)
    n_stimuli = len(layers[0].rows)
    _check_size([len(group) for group in by_shape.values()], n_stimuli, settings)
    groups, factors, last_grams = [], [], {}
    for group in progress(by_shape.values(), "Reading layers", len(by_shape)):
        gram = joint_gram(zip(*(layer.blocks(_BLOCK_VALUES // len(group)) for layer in group), strict=True))
        variances = gram.diagonal().reshape(len(group), -1).sum(axis=1)
        varies = np.isfinite(variances) & (variances > 0)
        if kept := [layer.name for layer, keep in zip(group, varies, strict=True) if keep]:
            rows = np.repeat(varies, n_stimuli)
            gram = gram[np.ix_(rows, rows)]
            groups.append(kept)
            factors.append(sensor_factor(gram, len(kept), settings.snr))
            last_grams[kept[-1]] = gram[-n_stimuli:, -n_stimuli:].copy()
    names = [layer.name for layer in layers if any(layer.name in group for group in groups)]
    if not names:
        raise InputError("No layer's response varies across the stimuli. Check the images and the weights.")
    numbers = [np.array([names.index(name) for name in group]) for group in groups]
    return Network(names, numbers, factors, last_grams[names[-1]])


def _check_size(group_sizes: Sequence[int], n_stimuli: int, settings: ProjectionSettings) -> None:
    factoring = 24 * max(group_sizes) ** 2 + 4 * sum(size**2 for size in group_sizes)
    operators = 4 * (settings.n_projections + 3) * sum(group_sizes)
    require_memory(
        (factoring + operators) * n_stimuli**2 + 24 * settings.n_permutations * n_stimuli,
        f"Projecting {sum(group_sizes)} layers' responses to {n_stimuli} stimuli",
        "Use fewer stimuli, projections or layers.",
    )
