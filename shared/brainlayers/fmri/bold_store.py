"""The store of one subject's preprocessed runs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from brainlayers.core.arrays import Array
from brainlayers.core.store import Store, StoreWriter
from brainlayers.fmri.grid import Grid

KIND = "bold"
_VOXELS_PER_CHUNK = 65_536
# Compression would save a quarter of the space, and double the time of each of a run's five readings.
_PLAIN = {"compressors": None, "config": {"write_empty_chunks": True}}


@dataclass(frozen=True)
class Series:
    """time × voxels, left on disk until numpy converts it."""

    array: zarr.Array[Any]
    columns: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[0], len(self.columns)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = np.asarray(self.array[:], dtype)
        return values if len(self.columns) == values.shape[1] else values.take(self.columns, axis=1)


@dataclass(frozen=True)
class StoredRun:
    name: str
    tr: float
    times: Array
    """When each volume was sampled, on the clock of the events."""
    events: pd.DataFrame
    """`onset`, `duration`, `name` and `period`."""
    confounds: Array
    """time × regressors, of which there may be none."""
    series: Series
    """Finite in main runs. Others are NaN in the voxels that they do not cover."""


class BoldStore(Store):
    """Has the tables `runs`, `events` and `motion`. `attrs["notes"]` says what was left out, and why."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, KIND)
        self.subject: str = self.attrs["subject"]
        voxels = self.read("voxels")
        self._columns = np.flatnonzero(voxels["usable"])
        self.voxels = voxels.isel(voxel=self._columns)
        """`mean` and `tsnr` by `voxel`, a flat index of the grid."""
        mask = np.zeros(self.attrs["shape"], bool)
        mask.flat[self.voxels["voxel"].values] = True
        self.grid = Grid(mask, np.array(self.attrs["affine"]), self.attrs["space_code"])

    def runs(self, role: str) -> list[StoredRun]:
        """The `main`, `retinotopy` or `localizer` runs."""
        table, events = self._tables
        return [
            StoredRun(
                row["run"],
                row["tr"],
                row["start"] + row["tr"] * np.arange(row["volumes"]),
                events[events["run"] == row["run"]],
                np.asarray(self.array(f"confounds/{number}")),
                Series(self.array(f"series/{number}"), self._columns),
            )
            for number, row in table[table["role"] == role].iterrows()
        ]

    @cached_property
    def _tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self.table("runs"), self.table("events")


def write_run(store: StoreWriter, number: int, series: Array, confounds: Array) -> None:
    """The run in row `number` of the table `runs`."""
    for name, across, values in (("series", "voxel", series), ("confounds", "regressor", confounds)):
        chunks = (len(values), int(np.clip(values.shape[1], 1, _VOXELS_PER_CHUNK)))
        layout = {"shape": values.shape, "dtype": "float32", "chunks": chunks, **_PLAIN}
        store.create_array(f"{name}/{number}", ("time", across), **layout)[:] = values
