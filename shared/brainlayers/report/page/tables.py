"""A result table as cells for the page, and as a TSV file."""

from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.report.metrics.files import is_p_value


def cells(rows: pd.DataFrame) -> list[list[str]]:
    titles = [str(title) for title in rows]
    return [list(map(_cell, row, titles)) for row in rows.itertuples(index=False)]


def write_tsv(rows: pd.DataFrame, path: Path) -> None:
    rows.map(_inert).rename(columns=_inert).to_csv(path, sep="\t", index=False, na_rep="n/a")


def _cell(value: object, title: str) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float | np.floating):
        return str(value)
    if is_p_value(title):
        return f"{value:.2g}"
    decimals = 0 if "ms" in title.split("_") else 1 if abs(float(value)) >= 10 else 3
    return f"{value:z.{decimals}f}"


def _inert(value: object) -> object:
    """A spreadsheet would run a label such as `=1+1`, unless an apostrophe marks it as text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
