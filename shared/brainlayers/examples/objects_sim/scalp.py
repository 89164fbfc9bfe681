"""A spherical head under 64 electrodes: where the areas' dipoles lie, and what each sends to the scalp."""

from dataclasses import dataclass
from typing import Self

import mne
import numpy as np

from brainlayers.core.arrays import Array

RATE = 100.0
_HEAD_RADIUS = 0.095
_CORTEX_RADII = (0.065, 0.078)
_N_DIPOLES = 3000
_LOWEST = -0.4
# Towards the middle of each area's right half: rightwards, forwards and upwards.
_DIRECTIONS = {"V1": (0.15, -1.0, 0.1), "V2": (0.4, -0.9, 0.3), "LOC": (0.85, -0.55, 0.0)}
_AREA_SPREAD = 0.02


@dataclass(frozen=True)
class Scalp:
    info: mne.Info
    positions: Array
    """dipoles × 3, in metres: a shell under the electrodes."""
    fields: Array
    """electrodes × dipoles × 3: the potentials of a unit current along each axis."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        montage = mne.channels.make_standard_montage("biosemi64", head_size=_HEAD_RADIUS)
        info = mne.create_info(montage.ch_names, RATE, "eeg").set_montage(montage)
        info["description"] = "Simulated"
        height, angle = rng.uniform(_LOWEST, 1, _N_DIPOLES), rng.uniform(0, 2 * np.pi, _N_DIPOLES)
        ring = np.sqrt(1 - height**2)
        outwards = np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
        positions = outwards * rng.uniform(*_CORTEX_RADII, (_N_DIPOLES, 1))
        centre = info["chs"][info.ch_names.index("Cz")]["loc"][:3] - [0, 0, _HEAD_RADIUS]
        sources = mne.setup_volume_source_space(pos={"rr": positions + centre, "nn": outwards})
        forward = mne.make_forward_solution(info, None, sources, mne.make_sphere_model(centre, _HEAD_RADIUS))
        return cls(info, positions, forward["sol"]["data"].reshape(len(info.ch_names), _N_DIPOLES, 3))

    def area_gain(self, area: str, n_units: int, rng: np.random.Generator) -> Array:
        """electrodes × units: dipoles around the area in both hemispheres, facing anywhere, as folds do."""
        middle = np.mean(_CORTEX_RADII) * np.array(_DIRECTIONS[area]) / np.linalg.norm(_DIRECTIONS[area])
        mirrored = np.column_stack([np.abs(self.positions[:, 0]), self.positions[:, 1:]])
        chances = np.exp(-0.5 * np.sum((mirrored - middle) ** 2, axis=1) / _AREA_SPREAD**2)
        dipoles = rng.choice(_N_DIPOLES, n_units, p=chances / chances.sum())
        return np.einsum("euk,uk->eu", self.fields[:, dipoles], rng.standard_normal((n_units, 3)))

    @property
    def background(self) -> Array:
        """electrodes × electrodes: the covariance of independent dipoles, with a mean variance of 1."""
        gain = self.fields.reshape(len(self.fields), -1).astype(float)
        return gain @ gain.T * len(gain) / np.sum(gain**2)
