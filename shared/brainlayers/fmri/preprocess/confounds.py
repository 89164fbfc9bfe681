"""Reading fMRIPrep's confound tables."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, refuse, spelling_hint
from brainlayers.study.files.tables import numbers, read_table

MOTION_COLUMNS = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
_UNSTEADY = "non_steady_state_outlier*"
# The titles of fMRIPrep before version 1.2, in lower case.
_OLD_TITLES = {
    r"^([xyz])$": r"trans_\1",
    r"^rot([xyz])$": r"rot_\1",
    r"^([at])compcor": r"\1_comp_cor_",
    "^nonsteadystateoutlier": "non_steady_state_outlier",
    "^(white|global|framewise)(?=[a-z])": r"\1_",
}


@dataclass(frozen=True)
class Confounds:
    regressors: Array
    """time × columns."""
    motion: Array
    """time × 6, in mm and degrees; NaN where the table has none."""
    n_filled: int
    """Missing values, such as a derivative's first, that were set to their column's mean."""


def read_confounds(path: Path, patterns: tuple[str, ...], n_volumes: int) -> Confounds:
    """The columns that match `patterns`, and those that mark non-steady-state volumes."""
    table = read_table(path).rename(columns=_current_title)
    if len(table) != n_volumes:
        raise InputError(f"{path} has {len(table)} rows for {n_volumes} volumes. Rerun fMRIPrep.")
    refuse(
        f"{path} has no column '{pattern}'. Mend `preprocess_fmri.confounds`.{spelling_hint(pattern, table)}"
        for pattern in patterns
        if not any(fnmatchcase(title, pattern.lower()) for title in table)
    )

    def matching(*wanted: str) -> pd.DataFrame:
        titles = [title for title in table if any(fnmatchcase(title, pattern.lower()) for pattern in wanted)]
        return pd.DataFrame({title: numbers(table, title, path) for title in titles}, index=table.index)

    chosen = matching(*patterns, _UNSTEADY)
    motion = matching(*MOTION_COLUMNS).reindex(columns=MOTION_COLUMNS).to_numpy(float)
    return Confounds(
        chosen.fillna(chosen.mean()).fillna(0).to_numpy(float),
        np.hstack([motion[:, :3], np.degrees(motion[:, 3:])]),
        int(chosen.isna().to_numpy().sum()),
    )


def _current_title(title: str) -> str:
    for old, new in _OLD_TITLES.items():
        title = re.sub(old, new, title)
    return title
