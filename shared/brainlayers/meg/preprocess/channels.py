"""Which channels record the brain, which the eyes, and which neither."""

import re
from pathlib import Path

import mne
import numpy as np
import pandas as pd
from mne.io.constants import FIFF

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.study.files.tables import read_table

MEG_TYPES = ("grad", "mag")
SENSOR_TYPES = (*MEG_TYPES, "eeg")
_EYE_TYPES = ("eog", "eyegaze", "pupil")
# Most EEG formats have no types, so MNE calls every channel EEG, and only its name or channels.tsv says more.
_EYES = re.compile(r"(?i)eog|eye|gaze|pupil|ocul|canth|^([lsi]o\d?|[hv]e[om][lru]?|[lr]oc)$")
_BODY = re.compile(
    r"(?i)e[ck]g|emg|heart|cardi|pulse|breath|gsr|diode|^(resp|plet|ppg|erg|trig|photo|audio|status$|marker)"
    r"|^(eda|temp|sti ?\d*|acc.?[xyz])$"
)
# An amplifier's spare inputs, which usually hold the electrodes around the eyes.
_SPARE = re.compile(r"(?i)^(exg?|ext|aux|bip)[-_ ]?\d")


def sort_channels(info: mne.Info, study: MegStudy, path: Path, table: Path | None = None) -> list[str]:
    """Correct the types and bad marks in the `info` of the recording at `path`, by names and channels.tsv.

    Eye channels become `eog`, and other channels that are not on the scalp `misc`. Returns those that it had
    typed as sensors.
    """
    refuse(
        f"{path} has no channel {listing(unknown)}, which the study's meg.{setting} names. Its channels are "
        f"{listing(info.ch_names, 4)}."
        for setting, names in {"bad_channels": study.bad_channels, "eye_channels": study.eye_channels}.items()
        if (unknown := [name for name in names if name not in info.ch_names])
    )
    recorded = pd.Series(channel_types(info))
    names, sensors, eeg = recorded.index.to_series(), sensor_names(info), recorded == "eeg"
    listed = _read_channels(table, info) if table else pd.DataFrame(columns=["type", "status"], dtype="str")
    listed = listed.reindex(recorded.index)
    # The files of MEG systems know their sensors, which tables often call OTHER.
    open_to_doubt = ~recorded.isin([*MEG_TYPES, "ref_meg", "stim"])
    eyes = recorded.isin(_EYE_TYPES) | names.isin(study.eye_channels)
    eyes |= open_to_doubt & (_holds(names, _EYES) | _holds(listed["type"], _EYES))
    others = eeg & (_holds(names, _BODY) | _holds(listed["type"], _BODY))
    for doubtful in (listed["type"].notna() & ~listed["type"].str.contains("EEG"), _holds(names, _SPARE)):
        # Where that is said of every channel, it says nothing.
        if (recorded.isin(SENSOR_TYPES) & ~eyes & ~others & ~(eeg & doubtful)).any():
            others |= eeg & doubtful
    for channel in info["chs"]:
        # MNE's own method refuses a channel that is in a projector.
        if eyes[channel["ch_name"]] or others[channel["ch_name"]]:
            kind = FIFF.FIFFV_EOG_CH if eyes[channel["ch_name"]] else FIFF.FIFFV_MISC_CH
            channel.update(kind=kind, coil_type=FIFF.FIFFV_COIL_NONE)
    marked = {*info["bads"], *study.bad_channels, *names[listed["status"] == "BAD"]}
    # People mark eye channels as bad to keep them out of an analysis, and a noisy control does no harm.
    info["bads"] = sorted(marked - set(names[eyes]))
    if not set(sensor_names(info)) - marked:
        raise InputError(
            f"{path} has no good MEG or EEG channels. Check their types and marks, there and in channels.tsv."
        )
    return [name for name in sensors if eyes[name] or others[name]]


def channel_types(info: mne.Info) -> dict[str, str]:
    return dict(zip(info.ch_names, info.get_channel_types(), strict=True))


def sensor_names(info: mne.Info) -> list[str]:
    """The channels that record the brain, bad ones too."""
    return [name for name, kind in channel_types(info).items() if kind in SENSOR_TYPES]


def eye_names(info: mne.Info) -> list[str]:
    """The eye channels, once `sort_channels` has found them."""
    return [name for name, kind in channel_types(info).items() if kind == "eog"]


def activate_projectors(info: mne.Info, sensors: list[str]) -> Array | None:
    """sensors × sensors: the SSP projection that MNE would apply, or None if none is waiting.

    The projectors of `info` are then marked as active. Only `sensors` take part, so that neither a bad
    channel nor an eye channel is spread over the others.
    """
    if all(projector["active"] for projector in info["projs"]) or not sensors:
        return None
    identity = mne.io.RawArray(
        np.eye(len(sensors)), mne.create_info(sensors, 1, info.get_channel_types(sensors))
    )
    matrix = identity.add_proj(info["projs"]).apply_proj().get_data()
    for projector in info["projs"]:
        projector["active"] = True
    return matrix


def _holds(texts: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
    return texts.map(lambda text: isinstance(text, str) and bool(pattern.search(text))).astype(bool)


def _read_channels(path: Path, info: mne.Info) -> pd.DataFrame:
    """`type` and `status` in capitals, indexed by the recording's names for the channels."""
    table = read_table(path, required=["name"]).reindex(columns=["name", "type", "status"]).astype("str")
    table = table.dropna(subset="name").assign(
        type=table["type"].str.upper(), status=table["status"].str.upper()
    )
    if len(odd := table["status"][table["status"].notna() & ~table["status"].isin(["GOOD", "BAD"])]):
        raise InputError(
            f"{path}, line {listing(odd.index)}: status is {odd.iloc[0].lower()!r}, not good, bad or n/a."
        )
    spellings = {_plain(name): name for name in info.ch_names}
    found = table["name"].where(table["name"].isin(info.ch_names), table["name"].map(_plain).map(spellings))
    in_order = pd.Series(info.ch_names, table.index) if len(table) == len(info.ch_names) else None
    # BIDS asks for the recording's order, and the names that do agree show that it was kept.
    if in_order is not None and found.notna().any() and (found.isna() | (found == in_order)).all():
        found = in_order
    unlisted = [
        name for name, kind in channel_types(info).items() if kind == "eeg" and name not in set(found)
    ]
    may_be_unlisted = bool(unlisted) & table["type"].notna() & ~table["type"].str.match("EEG|MEG|TRIG")
    if len(lost := table["name"][found.isna() & (may_be_unlisted | (table["status"] == "BAD"))]):
        raise InputError(
            f"{path}, line {listing(lost.index)}: the recording has no channel {listing(lost)}. Spell "
            f"names as it does: {listing(unlisted or info.ch_names, 4)}."
        )
    if len(twice := table["name"][found.notna() & found.duplicated(keep=False)]):
        raise InputError(
            f"{path}, line {listing(twice.index)}: {twice.iloc[0]} is listed twice. Keep one row."
        )
    return table.set_index(found)[found.notna().to_numpy()]


def _plain(name: str) -> str:
    """Without capitals, spaces, or the serial number that CTF appends."""
    return re.sub(r"-\d{3,4}$|\s", "", name.lower())
