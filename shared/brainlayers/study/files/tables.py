"""Reading the tables that people save from editors and spreadsheets."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.errors import InputError, listing, refuse, spelling_hint

_MISSING = {"", "n/a", "N/A"}
NOT_A_NUMBER = {"na", "nan", "#n/a"}
# Millions of trials fit in this, and reading it already takes gigabytes of memory.
_MOST_BYTES = 200e6


def read_table(path: Path, required: Sequence[str] = ()) -> pd.DataFrame:
    """A table of text, indexed by line number, with titles such as `Stim File` turned into `stim_file`.

    Tabs, semicolons or commas separate the cells. Empty cells and BIDS's `n/a` are missing; `007` and
    `NA` stay as they are.
    """
    rows = _read_rows(path)
    if not rows:
        raise InputError(f"{path} is empty. It should start with a row of column titles.")
    header_line, header = next(iter(rows.items()))
    del rows[header_line]
    titles = [column_name(title) for title in header]
    while not titles[-1]:
        titles.pop()
    refuse(
        f"{path}, line {header_line}: there is no column '{name}' among {listing(titles)}. The first row "
        f"must hold the column titles.{spelling_hint(name, titles)}"
        for name in required
        if name not in titles
    )
    refuse(
        f"{path}, line {header_line}: the column '{title}' appears twice. Rename or remove one."
        for title in sorted(set(titles))
        if title and titles.count(title) > 1
    )
    if ragged := [line for line, row in rows.items() if any(row[len(titles) :])]:
        raise InputError(f"{path}, line {listing(ragged)}: more cells than the {len(titles)} column titles.")
    # An untitled first column is the row numbers that pandas and R write.
    refuse(
        f"{path}, line {header_line}: column {place + 1} has cells but no title. Give it one, or remove it."
        for place, title in enumerate(titles)
        if place and not title and any(any(row[place : place + 1]) for row in rows.values())
    )
    cells = [list(map(_cell, row + [""] * len(titles), titles)) for row in rows.values()]
    table = pd.DataFrame(cells, index=pd.Index(list(rows), name="line"), columns=titles, dtype="str")
    return table.drop(columns="", errors="ignore")


def column_name(title: str) -> str:
    return re.sub(r"\s+", "_", title.strip().lower())


def numbers(table: pd.DataFrame, column: str, path: Path) -> pd.Series:
    """A column of `read_table` as floats, with NaN where it is missing."""
    text = table[column].mask(table[column].str.lower().isin(NOT_A_NUMBER))
    values = pd.to_numeric(text, errors="coerce").astype(float)
    wrong = text[text.notna() & ~np.isfinite(values)]
    if len(wrong):
        raise InputError(
            f"{path}, line {listing(wrong.index)}: {column} is {wrong.iloc[0]!r}, but should be a number "
            "such as 1234.5, with a decimal point and no unit."
        )
    return values


def _cell(text: str, title: str) -> str | None:
    if text in _MISSING:
        return None
    # An accent has two spellings that look alike. Only a file's name must keep its own.
    return text if title == "stim_file" else unicodedata.normalize("NFC", text)


def _read_rows(path: Path) -> dict[int, list[str]]:
    try:
        if (size := path.stat().st_size) > _MOST_BYTES:
            raise InputError(
                f"{path} takes {size / 1e6:,.0f} MB, and a table may take {_MOST_BYTES / 1e6:.0f}. Check "
                "that it is the right file, and remove the rows and columns that the study does not need."
            )
        with path.open(encoding="utf-8-sig") as file:
            lines = list(file)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    header = next((line for line in lines if line.strip()), "")
    separator = next((mark for mark in "\t;," if mark in header), "\t")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Look for a stray quotation mark."
        ) from error
    return {line: row for line, row in rows if any(row)}
