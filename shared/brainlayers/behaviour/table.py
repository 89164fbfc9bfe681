"""Reading a study's behaviour.tsv."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.study.tables import numbers, read_table

BEHAVIOUR_FILE = "behaviour.tsv"
ANSWERS = ["choice", "response_time", "report", "same"]
_NUMBERS = ["evidence", "other_evidence", *ANSWERS]
_LONGEST_TYPICAL_S = 30


def read_behaviour(folder: Path) -> pd.DataFrame:
    """One row per trial: `subject` as text, then `evidence`, `other_evidence` and `ANSWERS` as floats.

    A column that the file lacks is NaN. All problems are raised at once, so this is also the quick check.
    """
    path = folder / BEHAVIOUR_FILE
    text = read_table(path, required=["subject", "evidence"])
    trials = text[["subject"]].reindex(columns=["subject", *_NUMBERS])
    problems: list[str] = []
    for column in text.columns.intersection(_NUMBERS):
        try:
            trials[column] = numbers(text, column, path)
        except InputError as error:
            problems += error.problems
    refuse([*problems, *_row_problems(trials, path), *_scale_problems(trials, path)])
    if trials.dropna(subset="evidence")[ANSWERS].isna().all(axis=None):
        raise InputError(f"{path} has no row with both evidence and one of {listing(ANSWERS)}.")
    return trials


def _row_problems(trials: pd.DataFrame, path: Path) -> Iterator[str]:
    rules = {
        "subject is empty. Name the subject on every row": trials["subject"].isna(),
        "choice should be 1 for the answer that positive evidence favours, 0 for the other, or n/a": (
            ~trials["choice"].fillna(0).isin([0, 1])
        ),
        "same should be 1 for the answer 'same', 0 for 'different', or n/a": (
            ~trials["same"].fillna(0).isin([0, 1])
        ),
        "same needs other_evidence, the evidence of the pair's second stimulus": (
            trials["same"].notna() & trials["other_evidence"].isna()
        ),
        "response_time should be above 0. Write n/a where there was no response": trials["response_time"]
        <= 0,
    }
    for rule, broken in rules.items():
        if broken.any():
            yield f"{path}, line {listing(trials.index[broken])}: {rule}."


def _scale_problems(trials: pd.DataFrame, path: Path) -> Iterator[str]:
    for column in ("evidence", "report"):
        low, high = trials[column].min(), trials[column].max()
        if low >= 0 or high <= 0:
            yield (
                f"{path}: {column} runs from {low:g} to {high:g}, but should be signed: negative towards one "
                "answer, positive towards the other, and 0 midway."
            )
    reach = trials[["evidence", "report"]].abs().max()
    if reach["report"] > 2 * reach["evidence"]:
        yield (
            f"{path}: report reaches {reach['report']:g} and evidence only {reach['evidence']:g}. Give both "
            "on one scale."
        )
    if (typical := trials["response_time"].median()) > _LONGEST_TYPICAL_S:
        yield f"{path}: the median response_time is {typical:g}, which looks like ms. Give it in seconds."
