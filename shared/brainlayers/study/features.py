"""Whether a feature of stimuli or trials is an amount or a set of classes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from brainlayers.core.errors import listing
from brainlayers.study.files.tables import NOT_A_NUMBER, column_name

# These name conditions, even where they do so by trigger codes.
_CLASSES = ("trial_type", "event", "category", "object")
# An ID such as `007` or `1e3` is no number.
_ID = r"0\d+|\d+[eE]\d+"
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# Decimal or thousands commas, a typographic or accountant's minus, and a spreadsheet's error values.
_MISWRITTEN_NUMBER = r"[-−]?[\d. \xa0]+,[\d.,]+|−[\d.]+|[\d.]+-|\([\d.]+\)|#[A-Z/0]+[!?]"
# What people write where they have no value.
_GAP = r"(?i)[-–—.?_*]+|n\.a\.?|<na>|null|missing|unknown"
# A class among numbered ones has at least this share of the cells, and there are no more classes than this.
_LEAST_SHARE, _MOST_CLASSES = 0.2, 10


def typed(column: pd.Series) -> pd.Series:
    """Floats where every value is a number, and otherwise text."""
    names_classes = column_name(str(column.name)) in _CLASSES
    if pd.api.types.is_numeric_dtype(column):
        values = column.astype(float).replace([np.inf, -np.inf], np.nan)
        return values.map("{:.15g}".format, na_action="ignore").astype("str") if names_classes else values
    given = _given(column)
    if _are_numbers(given).all():
        return (given if names_classes else given.astype(float)).reindex(column.index)
    if given.str.lower().isin(["true", "false"]).all():
        # A spreadsheet saves them in capitals, and may have touched only some runs.
        return given.str.capitalize().reindex(column.index)
    return column.astype("str").replace(["", "n/a"], np.nan)


def spoilt_amounts(features: pd.DataFrame, path: Path) -> Iterator[str]:
    """A problem for each column of numbers that a few of its cells would turn into classes."""
    for title in features:
        if column_name(title) in _CLASSES or pd.api.types.is_numeric_dtype(features[title]):
            continue
        if len(strays := _strays(_given(features[title]))):
            yield (
                f"{path}, {features.index.name or 'row'} {listing(strays.index)}: {title} is "
                f"{strays.iloc[0]!r}, but should be a number such as -1234.5, or n/a. If the column holds "
                "classes, start each with a letter."
            )


def _strays(given: pd.Series) -> pd.Series:
    """The cells that are no numbers, if the column seems meant to hold numbers; otherwise none."""
    numbers, others = given[_are_numbers(given)], given[~given.str.fullmatch(_NUMBER)]
    if others.empty:
        # IDs padded with zeros have one length. A lone `05` or `1e3` among plain numbers is a slip.
        ids = given[~_are_numbers(given)]
        return ids if len(ids) < _LEAST_SHARE * len(given) and given.str.len().nunique() > 1 else others
    if (others.str.fullmatch(_MISWRITTEN_NUMBER) | (others.str.fullmatch(_GAP) & (len(numbers) > 0))).all():
        return others
    # As in a column of the characters 4, 6, 8 and H.
    like_classes = (
        len(others) >= _LEAST_SHARE * len(given)
        and numbers.nunique() <= _MOST_CLASSES
        and others.str[0].str.isalpha().all()
        and not numbers.str.contains(".", regex=False).any()
    )
    return others if len(given) > 2 * len(others) and not like_classes else others.iloc[:0]


def _given(column: pd.Series) -> pd.Series:
    text = column.dropna().astype("str")
    return text[~text.str.lower().isin({"", "n/a", *NOT_A_NUMBER})]


def _are_numbers(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(_NUMBER) & ~text.str.fullmatch(_ID)
