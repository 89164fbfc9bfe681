"""The store of a study's responses by ROI, whether estimated from BOLD or given by the user."""

from collections.abc import Mapping
from pathlib import Path

import xarray as xr

from brainlayers.core.errors import listing
from brainlayers.core.store import Store, StoreWriter
from brainlayers.study.roi_table import ROI_TABLE, Kind, RoiRow

KIND = "responses"


class ResponseStore(Store):
    """A study's responses at `path`: patterns or RDMs for each ROI. `attrs["notes"]` lists exclusions."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, KIND)
        self._entries = {entry["roi"]: (number, entry) for number, entry in enumerate(self.attrs["rois"])}
        self.rois: list[str] = list(self._entries)
        self.kinds: dict[str, Kind] = {e["roi"]: e.get("kind", "human") for e in self.attrs["rois"]}
        """By ROI: `human` or `animal` for a brain area, or `behaviour`."""
        self.descriptions: dict[str, str] = {e["roi"]: e.get("description", "") for e in self.attrs["rois"]}
        """By ROI, in the user's words; empty where rois.tsv gives none."""

    def patterns(self, roi: str) -> dict[str, xr.Dataset]:
        """By subject; empty if the ROI has RDMs only. No unit is constant or NaN.

        `responses` is stimulus × unit. Where there are repeats, `halves` is half × stimulus × unit, from
        independent data, and `repeats` is repeat × stimulus × unit, NaN where a run lacks the stimulus.
        Where the runs are known, `shown` is run × stimulus: whether the run shows it.
        """
        number, entry = self._entries[roi]
        return {subject: self.read(f"roi{number}/{subject}") for subject in entry["subjects"]}

    def rdms(self, roi: str) -> xr.DataArray | None:
        """subject × stimulus × other_stimulus, as the user gave them; None if the ROI has patterns."""
        number, entry = self._entries[roi]
        return None if entry["subjects"] else self.read(f"roi{number}")["rdms"]


def write_patterns(store: StoreWriter, roi: str, patterns: Mapping[str, xr.Dataset]) -> None:
    group = _add_roi(store, roi, list(patterns))
    for subject, data in patterns.items():
        store.write(f"{group}/{subject}", data)


def write_rdms(store: StoreWriter, roi: str, rdms: xr.DataArray) -> None:
    store.write(_add_roi(store, roi, []), rdms.to_dataset(name="rdms"))


def describe_rois(store: StoreWriter, rows: Mapping[str, RoiRow]) -> None:
    """Say what each ROI that has been written is, from the study's rois.tsv."""
    for entry in store.attrs["rois"]:
        row = rows.get(entry["roi"], RoiRow())
        entry.update(kind=row.kind, description=row.description)
    if unused := sorted(rows.keys() - {entry["roi"] for entry in store.attrs["rois"]}):
        store.attrs["notes"].append(f"{ROI_TABLE} describes {listing(unused)}, but no such ROI has data.")


def _add_roi(store: StoreWriter, roi: str, subjects: list[str]) -> str:
    # An ROI's name is the user's text, so its group is named by number.
    rois = store.attrs.setdefault("rois", [])
    rois.append({"roi": roi, "subjects": subjects})
    return f"roi{len(rois) - 1}"
