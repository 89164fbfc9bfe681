"""dSPM (Dale et al. 2000) as one matrix, so that it can be applied after averaging over trials."""

from dataclasses import dataclass

import mne
import numpy as np

from brainlayers.analyses.sources.settings import LocalizeSources
from brainlayers.core.arrays import Array
from brainlayers.meg.recordings.head import SAME_PLACE, displacement, field_map
from brainlayers.meg.recordings.sensors import sensor_rank

_BASELINE_SAMPLES = 2


@dataclass(frozen=True)
class Inverse:
    kernel: Array
    """sources × components × sensors. One component where sources have a normal, otherwise three.

    Applied to a single trial, noise alone gives a mean sum of squares over components of about 1 or less.
    """
    positions: Array
    """sources × 3, in metres of the MRI's coordinates."""
    sources: mne.SourceSpaces


def dspm(
    epochs: Array,
    times: Array,
    sensors: list[str],
    info: mne.Info,
    forward: mne.Forward,
    settings: LocalizeSources,
) -> Inverse:
    """The inverse for trials × `sensors` × `times`. Sensors that `forward` lacks get no weight."""
    used = [name for name in sensors if name in forward.ch_names]
    prepare = _to_forward_position(info, sensors, forward)[[sensors.index(name) for name in used]]
    # An identity matrix as the data turns MNE's steps into the matrices that they apply.
    identity = mne.EvokedArray(np.eye(len(used)), mne.pick_info(info, [info.ch_names.index(n) for n in used]))
    identity.info["bads"] = [name for name in forward["info"]["bads"] if name in used]
    if "eeg" in identity:
        identity.set_eeg_reference(projection=True)
    noise = identity.copy().apply_proj().data @ prepare @ _noise_samples(epochs, times)
    covariance, rank = _covariance(noise, identity.info)

    # A grid has the same placeholder normal at every point.
    normals = np.vstack([space["nn"][space["vertno"]] for space in forward["src"]])
    oriented = forward["src"].kind in ("surface", "discrete") and not np.allclose(normals, normals[0])
    loose = settings.loose if oriented else 1.0
    operator = mne.minimum_norm.make_inverse_operator(identity.info, forward, covariance, loose, rank=rank)
    estimate = mne.minimum_norm.apply_inverse(identity, operator, settings.snr**-2, "dSPM", pick_ori="vector")
    kernel = np.einsum("pks,pk->ps", estimate.data, normals)[:, None] if oriented else estimate.data
    to_mri = mne.transforms.invert_transform(forward["mri_head_t"])
    return Inverse(kernel @ prepare, mne.transforms.apply_trans(to_mri, forward["source_rr"]), forward["src"])


def _to_forward_position(info: mne.Info, sensors: list[str], forward: mne.Forward) -> Array:
    """A given forward model may have been made for one run's head position, and the epochs have the mean."""
    here, there = info["dev_head_t"], forward["info"]["dev_head_t"]
    has_meg = len(mne.pick_types(forward["info"], meg=True)) > 0
    if has_meg and here is not None and displacement(here, there) > SAME_PLACE:
        return field_map(info, sensors, there)
    return np.eye(len(sensors))


def _noise_samples(epochs: Array, times: Array) -> Array:
    """trials × sensors × times less the mean trial: before the stimulus where possible, else throughout."""
    before = times < 0
    samples = epochs[:, :, before] if before.sum() >= _BASELINE_SAMPLES else epochs
    samples = samples - samples.mean(axis=0, dtype=float)
    return samples - samples.mean(axis=2, keepdims=True)


def _covariance(noise: Array, info: mne.Info) -> tuple[mne.Covariance, dict[str, int]]:
    """Regularised within the subspace that the data fill, which SSS and projectors make small."""
    samples = np.hstack(list(noise))
    n = samples.shape[1]
    covariance = mne.Covariance(samples @ samples.T / n, info.ch_names, info["bads"], info["projs"], n)
    kinds = {"meg": mne.pick_types(info, meg=True, ref_meg=False), "eeg": mne.pick_types(info, eeg=True)}
    rank = {kind: sensor_rank(noise[:, picks]) for kind, picks in kinds.items() if len(picks)}
    return mne.cov.regularize(covariance, info, rank=rank), rank
