"""Reading a run's BIDS physio files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.fmri.bids import BoldFile, entities, merged_json

_MIN_FREQUENCY = 10


@dataclass(frozen=True)
class PhysioFile:
    path: Path
    columns: list[str]
    frequency: float
    start: float
    """Seconds from the first volume to the first sample."""

    def trace(self, column: str) -> Array:
        """One column, with missing samples interpolated."""
        try:
            table = pd.read_csv(self.path, sep="\t", header=None, dtype=float)
            table.columns = pd.Index(self.columns)
        except (OSError, EOFError, ValueError) as error:
            raise InputError(
                f"{self.path} should be {len(self.columns)} gzipped, tab-separated columns of numbers with "
                f"no header row, but: {error}"
            ) from error
        return np.nan_to_num(table[column].interpolate(limit_direction="both").to_numpy())


def find_physio(bold: BoldFile) -> list[PhysioFile]:
    found = []
    for path in bold.companions("_physio.tsv.gz"):
        recording = (None, entities(path).get("recording"))
        sidecars = [
            file for file in bold.companions("_physio.json") if entities(file).get("recording") in recording
        ]
        match merged_json(sidecars):
            case {
                "Columns": list(columns),
                "SamplingFrequency": int() | float() as frequency,
                "StartTime": int() | float() as start,
            }:
                if frequency >= _MIN_FREQUENCY:
                    found.append(PhysioFile(path, [str(name).lower() for name in columns], frequency, start))
            case _:
                raise InputError(
                    f"{path} needs a JSON sidecar with Columns, SamplingFrequency and StartTime."
                )
    return found
