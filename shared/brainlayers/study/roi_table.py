"""A study's optional rois.tsv, which says what each ROI is, and what its file of RDMs holds."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import pandas as pd

from brainlayers.core.errors import listing, refuse, spelling_hint
from brainlayers.study.files.tables import read_table

ROI_TABLE = "rois.tsv"

Kind = Literal["human", "animal", "behaviour"]
Values = Literal["dissimilarities", "similarities"]
RdmsOf = Literal["subjects", "one_subject"]
_CHOICES = {"kind": get_args(Kind), "values": get_args(Values), "rdms_of": get_args(RdmsOf)}
_COLUMNS = ["roi", "description", *_CHOICES]


@dataclass(frozen=True)
class RoiRow:
    kind: Kind = "human"
    """A human brain area, another species' brain area, or behaviour such as similarity judgements."""
    description: str = ""
    values: Values | None = None
    """What the ROI's RDMs hold, where the study states it."""
    rdms_of: RdmsOf | None = None
    """Whether the RDMs of a file that names no subjects are of one subject each, or all of the same one."""


def read_roi_table(folder: Path, rois: Collection[str] | None = None) -> dict[str, RoiRow]:
    """The rows by ROI; none without the file. Given the study's `rois`, rows for any other are refused."""
    path = folder / ROI_TABLE
    if not path.exists():
        return {}
    table = read_table(path, required=["roi"])
    for column in _CHOICES.keys() & set(table):
        table[column] = table[column].str.lower().replace("behavior", "behaviour")
    refuse(_problems(table, path, rois))
    return {
        row.pop("roi"): RoiRow(**row) for row in (line.dropna().to_dict() for _, line in table.iterrows())
    }


def _problems(table: pd.DataFrame, path: Path, rois: Collection[str] | None) -> Iterator[str]:
    for column in table.columns.difference(_COLUMNS):
        hint = spelling_hint(column, _COLUMNS)
        yield f"{path} has a column '{column}', but may only have {listing(_COLUMNS)}.{hint}"
    names = table["roi"]
    for line, roi in names.items():
        if pd.isna(roi):
            yield f"{path}, line {line}: roi is empty. Name the ROI that the row describes."
        elif names.duplicated().loc[line]:
            yield f"{path}, line {line}: '{roi}' is listed twice. Keep one row."
        elif rois is not None and roi not in rois:
            hint = spelling_hint(roi, rois) or " Remove the row."
            yield f"{path}, line {line}: the study has no ROI '{roi}', only {listing(rois)}.{hint}"
    for column, choices in _CHOICES.items():
        for line, value in table.get(column, pd.Series()).dropna().items():
            if value not in choices:
                yield f"{path}, line {line}: {column} is {value!r}, but should be one of {listing(choices)}."
