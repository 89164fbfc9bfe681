"""Which stimulus each row of a file's RDMs stands for, and whose each RDM is."""

from pathlib import Path

import pandas as pd

from brainlayers.core.errors import InputError, listing
from brainlayers.study.arrays.array_files import RdmFile
from brainlayers.study.files.stimuli import STIMULI_FILE
from brainlayers.study.roi_table import ROI_TABLE, RdmsOf

_LABEL_THEM = "Label the rows with the table's stimulus_id."


def named_stimuli(file: RdmFile, stimuli: pd.DataFrame | None, path: Path) -> list[str]:
    """The rows' stimulus IDs, if a list in the file names each row by a value that only one stimulus has."""
    if stimuli is None:
        return []
    readings = {}
    for name, labels in _lists_of_names(file).items():
        ids: dict[str, str] = {}
        for column in stimuli.columns.intersection(["object", "stim_file", name.lower()]):
            values = stimuli[column].dropna().drop_duplicates(keep=False)
            ids |= dict(zip(values, values.index, strict=True))
        if name.lower() not in stimuli:
            ids |= {stimulus: stimulus for stimulus in stimuli.index}
        if all(label in ids for label in labels):
            readings[name] = [ids[label] for label in labels]
    if "stimulus_id" in file.labels:
        return readings.get("stimulus_id", [])
    if len({tuple(ids) for ids in readings.values()}) > 1:
        raise InputError(
            f"{path}: {listing(readings)} each name the stimuli, in different orders. Call the right one "
            "stimulus_id."
        )
    return next(iter(readings.values()), [])


def stimulus_ids(
    file: RdmFile, shape: tuple[int, ...], stimuli: pd.DataFrame | None, path: Path
) -> list[str]:
    """The ID of each row of the file's RDMs, whose `shape` is … × n × n.

    Rows that no list names follow the table, unless anything in the file casts doubt on that.
    """
    count = shape[-1]
    if len(named := named_stimuli(file, stimuli, path)) == count:
        return named
    lists = {name: labels for name, labels in file.labels.items() if len(set(labels)) > 1}
    for name, labels in lists.items():
        is_text = not all(label.isdigit() for label in labels)
        if len(labels) != count and (name == "stimulus_id" or (is_text and len(labels) not in shape)):
            raise InputError(
                f"{path}: {name} has {len(labels)} labels for {count} rows. Give one for each, or remove it."
            )
    lists = {name: labels for name, labels in lists.items() if len(labels) == count}
    if "stimulus_id" in lists and len(set(ids := pd.Series(lists["stimulus_id"]))) < count:
        raise InputError(f"{path}: stimulus_id lists {listing(ids[ids.duplicated()])} twice. Keep one row.")
    names = [labels for labels in _lists_of_names(file).values() if len(labels) == count]
    if stimuli is None:
        return names[0] if names else numbered_rows(count, stimuli)
    if names:
        # rsatoolbox sorts rows by their labels, so the table's order would be a guess.
        unknown = [label for label in names[0] if label not in stimuli.index]
        raise InputError(
            f"{path} labels its rows {listing(unknown)}, which {STIMULI_FILE} lacks. {_LABEL_THEM}"
        )
    if file.reordered:
        raise InputError(f"{path}: its rows were reordered, and no descriptor names them. {_LABEL_THEM}")
    columns = [list(stimuli[column]) for column in stimuli]
    if doubtful := [name for name, labels in lists.items() if labels not in columns]:
        raise InputError(
            f"{path} describes its rows by {listing(doubtful)}, which no column of {STIMULI_FILE} matches "
            f"row by row, so they may have been sorted. {_LABEL_THEM}"
        )
    return numbered_rows(count, stimuli)


def numbered_rows(count: int, stimuli: pd.DataFrame | None) -> list[str]:
    """The IDs of rows without labels: the table's, or numbers from 1."""
    if stimuli is None:
        return [str(row).zfill(len(str(count))) for row in range(1, count + 1)]
    return list(stimuli.index)


def owners(file: RdmFile, shape: tuple[int, ...], stated: RdmsOf | None, path: Path) -> list[str] | list[int]:
    """For each of RDMs × n × n, its subject's name or, if the file names none, their number from 1."""
    count = shape[0]
    if file.subjects:
        subjects = file.subjects * count if len(file.subjects) == 1 else file.subjects
        if len(subjects) != count:
            raise InputError(f"{path} names {len(subjects)} subjects for {count} RDMs. Name one for each.")
        if stated == "one_subject" and len(set(subjects)) > 1:
            raise InputError(f"{path} names several subjects, but {ROI_TABLE} says one_subject. Correct one.")
        return subjects
    if stated == "one_subject" or count == 1:
        return [1] * count
    repeats, others = (
        {name: labels for name, labels in lists.items() if len(labels) == count and len(set(labels)) > 1}
        for lists in (file.repeats, file.descriptors | (file.labels if count != shape[-1] else {}))
    )
    if stated == "subjects" or not (repeats or others):
        return list(range(1, count + 1))
    # Sessions 1, 2, 1, 2 are those of several people, and nothing says which belong together.
    if len(set(zip(*repeats.values(), strict=True))) == count:
        return [1] * count
    raise InputError(
        f"{path} tells its {count} RDMs apart by {listing(repeats | others)}, and names no subjects. Add a "
        f"list called subject, or write subjects or one_subject in the ROI's row of {ROI_TABLE}, under "
        "`rdms_of`."
    )


def _lists_of_names(file: RdmFile) -> dict[str, list[str]]:
    by_priority = sorted(file.labels.items(), key=lambda item: item[0] != "stimulus_id")
    return {name: labels for name, labels in by_priority if len(set(labels)) == len(labels) > 1}
