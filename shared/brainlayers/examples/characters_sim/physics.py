"""A spherical head in the real helmet, and the noise that its sensors see."""

import mne
import numpy as np
from scipy.signal import lfilter

from brainlayers.core.arrays import Array
from brainlayers.meg.recordings.head import head_centre

_RADIUS = 0.065
_N_POINTS = 400
_LOWEST = -0.3
# Standard deviations. Brain noise is that of a typical gradiometer, in T/m.
_SENSOR_NOISE = {"grad": 2.5e-12, "mag": 2.5e-14}
_BRAIN_NOISE = 8e-12
_ROOM_FIELD = 2e-12
_BRAIN_SECONDS, _ROOM_SECONDS = 0.03, 2.0
_BAD_CHANNEL_NOISE = 2e-10


def cortex() -> tuple[Array, Array]:
    """Evenly spread points on the upper part of a sphere (metres from its centre), and their normals.

    The normals lie along the sphere, like those in the wall of a sulcus, which is what MEG sees.
    """
    index = np.arange(_N_POINTS) + 0.5
    height = 1 - (1 - _LOWEST) * index / _N_POINTS
    angle = np.pi * (3 - np.sqrt(5)) * index
    ring = np.sqrt(1 - height**2)
    points = _RADIUS * np.column_stack([ring * np.cos(angle), ring * np.sin(angle), height])
    return points, np.column_stack([-np.sin(angle), np.cos(angle), np.zeros(_N_POINTS)])


def forward_model(info: mne.Info) -> mne.Forward:
    """Of `cortex`, whose coordinates serve as the MRI's."""
    points, normals = cortex()
    centre = head_centre(info)
    sources = mne.setup_volume_source_space(pos={"rr": points, "nn": normals})
    to_head = mne.Transform("mri", "head", mne.transforms.translation(*centre))
    return mne.make_forward_solution(info, to_head, sources, mne.make_sphere_model(centre, None), eeg=False)


def normal_gain(forward: mne.Forward) -> Array:
    """sensors × points: the field of 1 A·m along each point's normal."""
    gain = forward["sol"]["data"]
    return np.einsum("spk,pk->sp", gain.reshape(len(gain), -1, 3), cortex()[1])


def moved(info: mne.Info, shift: Array) -> mne.Info:
    """With the helmet shifted by `shift`, in metres."""
    info = info.copy()
    info["dev_head_t"]["trans"][:3, 3] += shift
    return info


def unit_moments(info: mne.Info, gain: Array) -> Array:
    """For each point, the A·m whose field is one standard deviation of the noise along the best direction."""
    brain, sensor = _noise_sizes(info, gain)
    covariance = brain**2 * gain @ gain.T / np.outer(sensor, sensor) + np.eye(len(gain))
    scaled = gain / sensor[:, None]
    return np.sum(scaled * np.linalg.solve(covariance, scaled), axis=0) ** -0.5


def noise(info: mne.Info, gain: Array, n_samples: int, bad_channel: str, rng: np.random.Generator) -> Array:
    """sensors × samples: all points' own activity, sensor noise, a drifting room field and a bad channel."""
    brain, sensor = _noise_sizes(info, gain)
    rate = info["sfreq"]
    data = brain * gain @ _wander(gain.shape[1], n_samples, _BRAIN_SECONDS * rate, rng)
    data += sensor[:, None] * rng.standard_normal(data.shape)
    # A uniform field reaches each magnetometer along its normal, and no gradiometer.
    normals = np.array([channel["loc"][9:] for channel in info["chs"]])
    normals[np.array(info.get_channel_types()) == "grad"] = 0
    data += _ROOM_FIELD * normals @ _wander(3, n_samples, _ROOM_SECONDS * rate, rng)
    data[info.ch_names.index(bad_channel)] += _BAD_CHANNEL_NOISE * rng.standard_normal(n_samples)
    return data


def _noise_sizes(info: mne.Info, gain: Array) -> tuple[float, Array]:
    """Each point's moment, and each sensor's own noise."""
    kinds = np.array(info.get_channel_types())
    moment = _BRAIN_NOISE / np.median(np.linalg.norm(gain[kinds == "grad"], axis=1))
    return moment, np.array([_SENSOR_NOISE[kind] for kind in kinds])


def _wander(n_series: int, n_samples: int, memory: float, rng: np.random.Generator) -> Array:
    """Series of unit variance whose autocorrelation falls to 1/e in `memory` samples."""
    keep = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.standard_normal((n_series, n_samples)))
