"""The animate/inanimate model, from the `animate` column of stimuli.tsv."""

from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing
from brainlayers.study.files.stimuli import STIMULI_FILE

_YES = ("1", "1.0", "true", "yes", "animate")
_NO = ("0", "0.0", "false", "no", "inanimate")


def why_no_animacy(stimuli: pd.DataFrame, folder: Path) -> str | None:
    """Why the study in `folder` has no animacy model, or None if it has. Unreadable labels are refused."""
    if "animate" not in stimuli:
        return f"{STIMULI_FILE} has no column 'animate'"
    labels = stimuli["animate"]
    unknown = labels[labels.notna() & ~labels.str.lower().isin(_YES + _NO)]
    if len(unknown):
        raise InputError(
            f"{folder / STIMULI_FILE}, stimulus {listing(unknown.index)}: animate is {unknown.iloc[0]!r}. "
            "Write 1 or 0, yes or no, or true or false."
        )
    if labels.isna().any():
        return f"'animate' is empty for {listing(labels.index[labels.isna()])}"
    if len(np.unique(animacy(stimuli), axis=0)) == 1:
        return "'animate' is the same for all stimuli"
    return None


def animacy(stimuli: pd.DataFrame) -> Array:
    """stimuli × 2 × 1: one unit for each class, so 1 − Pearson is 0 within a class and 2 across."""
    animate = stimuli["animate"].str.lower().isin(_YES).to_numpy()
    return np.stack([animate, ~animate], axis=1)[..., None].astype(np.float32)
