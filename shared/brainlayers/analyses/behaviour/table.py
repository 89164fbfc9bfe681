"""Reading a study's behaviour.tsv."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

import pandas as pd

from brainlayers.core.errors import InputError, listing, noting, refuse
from brainlayers.study.files.tables import numbers, read_table

BEHAVIOUR_FILE = "behaviour.tsv"
ANSWERS = ["choice", "response_time", "report", "same"]
_NUMBERS = ["evidence", "other_evidence", *ANSWERS]
_LONGEST_TYPICAL_S = 30
# How people title the optional columns, in lower case and without separators.
_SPELLINGS = {
    "response_time": r"(rt|(resp|response|reaction)(time|rt|latency)|latency)s?(s|secs?|seconds|ms|msec)?",
    "choice": r"choices?|resp|responses?|answers?|decisions?",
    "report": r"reports?|reported|ratings?",
    "same": r"(is)?same|samediff(erent)?",
    "other_evidence": r"(other|second)evidence|evidence(other|2)",
}
# Anywhere in a title, as in PsychoPy's `key_resp_2.rt` or E-Prime's `Target.RT`.
_WORDS = {
    "response_time": r"rts?|(resp|response|reaction|decision|answer|choice) ?(times?|latency)",
    "choice": r"choices?|chose|chosen|resp keys",
}


def read_behaviour(folder: Path) -> pd.DataFrame:
    """One row per trial: `subject` as text, then `evidence`, `other_evidence` and `ANSWERS` as floats.

    A column that the file lacks is NaN. All problems are raised at once, so this is also the quick check.
    """
    path = folder / BEHAVIOUR_FILE
    text = read_table(path, required=["subject", "evidence"])
    trials = text[["subject"]].reindex(columns=["subject", *_NUMBERS])
    problems = list(_title_problems(text.columns, path))
    for column in text.columns.intersection(_NUMBERS):
        with noting(problems):
            trials[column] = numbers(text, column, path)
    refuse([*problems, *_row_problems(trials, path), *_scale_problems(trials, path)])
    if trials.dropna(subset="evidence")[ANSWERS].isna().all(axis=None):
        raise InputError(f"{path} has no row with both evidence and one of {listing(ANSWERS)}.")
    trials.attrs["unused"] = [title for title in text if title not in trials]
    return trials


def unused_columns(trials: pd.DataFrame) -> list[str]:
    """A note that names the columns of the file which `read_behaviour` did not use, if there are any."""
    if not (unused := trials.attrs.get("unused")):
        return []
    return [
        f"These columns of {BEHAVIOUR_FILE} were not used: {', '.join(unused)}. Only subject, "
        f"{', '.join(_NUMBERS)} are read."
    ]


def _title_problems(titles: pd.Index, path: Path) -> Iterator[str]:
    """A column that seems to be a missing one is not guessed at: `response` could mean "correct"."""
    for title in titles.difference(_NUMBERS):
        letters, words = re.sub(r"[\W_]", "", title), re.sub(r"[\W_\d]+", " ", title)
        for column, spellings in _SPELLINGS.items():
            named = column in _WORDS and re.search(rf"\b({_WORDS[column]})\b", words)
            alike = named or re.fullmatch(spellings, letters) or _mistypes(letters, column)
            if column not in titles and alike:
                yield (
                    f"{path}: the column '{title}' would be ignored, and there is no '{column}'. Rename it "
                    f"to '{column}' if that is what it holds, and otherwise to something unlike it."
                )


def _mistypes(letters: str, column: str) -> bool:
    return SequenceMatcher(None, letters, column.replace("_", "")).ratio() > 0.9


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
