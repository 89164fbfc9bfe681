"""The feature columns of a study's stimuli.tsv."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.errors import InputError, listing, refuse, spelling_hint
from brainlayers.numerics.stats.shuffles import shuffle_rows
from brainlayers.study.features import spoilt_amounts, typed
from brainlayers.study.files.stimuli import STIMULI_FILE, read_stimuli
from brainlayers.study.files.tables import column_name


def read_features(folder: Path, chosen: Sequence[str] = ()) -> pd.DataFrame:
    """`object` and the `chosen` columns, or all features, sorted by stimulus ID. Also the quick check."""
    stimuli = read_stimuli(folder).sort_index()
    path = folder / STIMULI_FILE
    available = [name for name in stimuli if name not in ("stim_file", "object")]
    names = list(dict.fromkeys(map(column_name, chosen))) or available
    refuse(
        f"{path} has no feature '{name}', only {listing(available)}.{spelling_hint(name, available)}"
        for name in names
        if name not in available
    )
    if not names:
        raise InputError(f"{path} has no feature to decode. Add a column of numbers or classes.")
    if "stim_file" in stimuli and stimuli["object"].is_unique:
        # Rows that show one file are one object, whose identity gives its labels away.
        stimuli["object"] = stimuli["stim_file"]
    refuse(spoilt_amounts(stimuli[names], path))
    return stimuli[["object"]].join(stimuli[names].apply(typed))


def shuffle_features(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Give each stimulus the labels of a random one."""
    return shuffle_rows(table, np.random.default_rng([seed, 1, 1]))
