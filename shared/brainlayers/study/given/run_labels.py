"""The optional responses/sub-<id>/runs.tsv, which says in which run each given response was measured."""

from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing, refuse, spelling_hint
from brainlayers.study.files.tables import read_table

RUNS_FILE = "runs.tsv"
_COLUMNS = ["stimulus_id", "repeat", "run"]


def read_runs(path: Path, stimuli: list[str], present: Array) -> Array:
    """stimuli × repeats: the number of each response's run, or −1 where it is not `present`.

    A table without `repeat` speaks of all of a stimulus's repeats, and one without `stimulus_id` of all of a
    repeat's stimuli.
    """
    table = read_table(path, required=["run"])
    refuse(
        f"{path} has a column '{name}', but may only have {listing(_COLUMNS)}.{spelling_hint(name, _COLUMNS)}"
        for name in table.columns.difference(_COLUMNS)
    )
    axes = {"stimulus_id": stimuli, "repeat": [str(number + 1) for number in range(present.shape[1])]}
    keys = [name for name in axes if name in table]
    if not keys:
        raise InputError(f"{path} needs a column stimulus_id, a column repeat, or both.")
    refuse(
        f"{path}, line {listing(wrong.index)}: {key} is {wrong.iloc[0]!r}, but should be one of "
        f"{listing(axes[key], 4)}."
        for key in keys
        if len(wrong := table[key][~table[key].isin(axes[key])])
    )
    if len(twice := table.index[table.duplicated(keys)]):
        raise InputError(f"{path}, line {listing(twice)}: the same response is listed again. Keep one row.")
    cells = pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)
    names = cells.merge(table, "left", keys)["run"].where(present.ravel())
    if len(lacking := cells[names.isna() & present.ravel()]):
        places = listing((f"{stimulus} in repeat {repeat}" for stimulus, repeat in lacking.to_numpy()), 4)
        raise InputError(f"{path} gives no run for {places}. Give every response its run.")
    return np.reshape(pd.factorize(names, sort=True)[0], present.shape)
