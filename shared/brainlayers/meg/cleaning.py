"""Cleaning one continuous run: filters, bad channels and the Maxwell filter."""

from itertools import pairwise, product
from typing import Any

import mne
import numpy as np
from scipy.signal import oaconvolve

from brainlayers.core.errors import InputError
from brainlayers.meg.head import MAGNETOMETER_SCALE, head_centre
from brainlayers.meg.recordings import SENSOR_TYPES, Run, channel_types, reading
from brainlayers.meg.sensors import odd_channels, unexplained_channels
from brainlayers.meg.settings import PreprocessMeg

CALIBRATION, CROSS_TALK = "acq-calibration_meg.dat", "acq-crosstalk_meg.fif"
_CHANNELS_AT_ONCE = 16
# MaxFilter's origin when no head was measured, in the helmet's coordinates.
_HELMET_CENTRE = (0.0, 0.013, -0.006)


def awaits_maxwell(info: mne.Info) -> bool:
    """Whether this is a Neuromag recording, with both kinds of sensor, that has not had SSS."""
    done = any(step.get("max_info", {}).get("sss_info") for step in info["proc_history"])
    return {"grad", "mag"} <= set(info.get_channel_types()) and not done


def filter_band(raw: mne.io.BaseRaw, settings: PreprocessMeg) -> None:
    """MNE's default zero-phase FIR filter, in place, on each unbroken stretch.

    It gives what `raw.filter` gives, several times faster, by convolving many channels at once.
    """
    rate = raw.info["sfreq"]
    low_pass = settings.low_pass if settings.low_pass < rate / 2 else None
    taps = mne.filter.create_filter(None, rate, settings.high_pass, low_pass)
    joins = [note["onset"] for note in raw.annotations if note["description"].lower().startswith("edge")]
    edges = np.unique([0, *np.round((np.array(joins) - raw.first_time) * rate).astype(int), raw.n_times])
    for (start, stop), first in product(pairwise(edges), range(0, len(raw.ch_names), _CHANNELS_AT_ONCE)):
        block = np.s_[first : min(first + _CHANNELS_AT_ONCE, len(raw.ch_names)), start:stop]
        padded = np.pad(raw[block][0], [(0, 0), (len(taps) // 2,) * 2], "reflect", reflect_type="odd")
        raw[block] = oaconvolve(padded, taps[None], "valid", axes=1)


def find_bad_channels(raw: mne.io.BaseRaw, run: Run) -> None:
    """Add to the marked channels of a loaded, filtered run."""
    for kind in SENSOR_TYPES:
        if names := _good(raw, kind):
            raw.info["bads"] += np.array(names)[odd_channels(raw.get_data(names))].tolist()
    if awaits_maxwell(raw.info):
        meg = mne.pick_info(raw.info, mne.pick_types(raw.info, meg=True, exclude=()))
        meg["bads"] = []
        with reading(run.beside(CALIBRATION) or run.path):
            basis = mne.preprocessing.compute_maxwell_basis(
                meg, regularize=None, bad_condition="ignore", **_geometry(raw.info, run)
            )[0]
        names = _good(raw, "grad", "mag")
        scale = np.where(np.array(raw.get_channel_types(names)) == "mag", MAGNETOMETER_SCALE, 1.0)[:, None]
        basis = basis[[meg.ch_names.index(name) for name in names]]
        found = unexplained_channels(scale * raw.get_data(names), scale * basis, raw.info["sfreq"])
        raw.info["bads"] += np.array(names)[found].tolist()


def maxwell_filter(
    raw: mne.io.BaseRaw, run: Run, destination: mne.Transform | None, settings: PreprocessMeg
) -> mne.io.BaseRaw:
    """SSS, which removes outside fields, rebuilds bad MEG channels and moves the head to `destination`."""
    try:
        return mne.preprocessing.maxwell_filter(
            raw,
            cross_talk=run.beside(CROSS_TALK),
            destination=destination,
            regularize="in" if settings.maxwell_regularize else None,
            **_geometry(raw.info, run),
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"{run.path}: the Maxwell filter failed ({error}). Check the head position and the files "
            f"*_{CALIBRATION} and *_{CROSS_TALK}, or set preprocess_meg.maxwell to false."
        ) from error


def _geometry(info: mne.Info, run: Run) -> dict[str, Any]:
    measured = info["dev_head_t"] is not None
    return {
        "calibration": run.beside(CALIBRATION),
        "coord_frame": "head" if measured else "meg",
        "origin": head_centre(info) if measured else _HELMET_CENTRE,
    }


def _good(raw: mne.io.BaseRaw, *kinds: str) -> list[str]:
    types = channel_types(raw.info)
    return [name for name in raw.ch_names if types[name] in kinds and name not in raw.info["bads"]]
