"""What fMRI and M/EEG events have in common: the column that says what was shown, and rows to leave out."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from brainlayers.core.errors import InputError, listing, spelling_hint
from brainlayers.study.files.stimuli import IMAGE_FILE, NAMING_COLUMNS, identify
from brainlayers.study.files.tables import column_name

# Titles that speak of timing, counting or the subject's answer, and so never of what was shown.
_BOOKKEEPING = re.compile(
    r"onset|duration|sample|time|resp|button|correct|accuracy|^(rt|key|hed|channel|period|subj(ect)?|sub)$"
    r"|^(run|sess(ion)?|trial|block|event)_?(id|nr|no|num(ber)?|index)?$"
)
_IMAGE_TITLE = re.compile(
    r"(stim(ulus|uli)?|im(a?ge?)?|pic(ture)?|item)_?(id|name|file|path|nr|no|num(ber)?)?"
)
_CONDITION_TITLE = re.compile(r"cond(ition)?(_?name)?|category|(block|stim(ulus)?|event)_?type")
_CODE_TITLE = re.compile(r"value|code|trigger|marker")
# Trial types that say what kind of trial it was, and not what it showed.
_KIND = re.compile(
    r"(?i)(exp(eriment(al)?)?|train(ing)?|test|catch|(non|no)?[-_ ]?target|odd(ball)?|standard|stim(ulus)?"
    r"|image|picture|trial|main|new|old|novel|repeat|response|button|fix(ation)?|rest|blank|null|baseline|bad.*"
    r"|(edge )?boundary|new segment)([-_ /]?(trial|onset|press))?"
)
_SAME_ONSET = 0.002  # Seconds. Onsets that were written twice may have been rounded differently.
_JUST_AFTER = 10.0  # Seconds.


def find_stimulus_column(
    tables: Sequence[pd.DataFrame], stimuli: pd.DataFrame | None, path: Path, setting: str
) -> str | None:
    """The column of these events tables that names each trial's image, or failing that its condition.

    A doubt is refused, naming `path` and the `setting` that settles it. None if nothing names anything.
    """
    return find_image_column(tables, stimuli, path, setting) or find_condition_column(tables, path, setting)


def find_image_column(
    tables: Sequence[pd.DataFrame], stimuli: pd.DataFrame | None, path: Path, setting: str
) -> str | None:
    """`stimulus_id` or `stim_file`; else the column that names the most of `stimuli`; else one that holds
    image files or is titled like it, if it has more values than `trial_type`."""
    events = _filled(tables)
    for title in NAMING_COLUMNS[:2]:
        if title in events:
            return title
    if stimuli is not None and (listed := _naming_most(events, stimuli)):
        return _agreed(events, listed, path, setting)
    files = [title for title in events if events[title].dropna().str.contains(IMAGE_FILE).mean() > 0.5]
    titled = [title for title in events if _IMAGE_TITLE.fullmatch(title)]
    n_types = events["trial_type"].nunique() if "trial_type" in events else 1
    if finer := [title for title in files or titled if events[title].nunique() > n_types]:
        most = max(events[title].nunique() for title in finer)
        return _agreed(events, [title for title in finer if events[title].nunique() == most], path, setting)
    return None


def find_condition_column(tables: Sequence[pd.DataFrame], path: Path, setting: str) -> str | None:
    """`trial_type`, unless it is absent or only gives kinds of trial and another column has conditions."""
    events = _filled(tables)
    fallback = "trial_type" if "trial_type" in events else None
    if fallback and not only_kinds(tables):
        return fallback
    others = finer_columns(tables, fallback)
    # Other numbers may be amounts, and a column in which nothing recurs counts the trials.
    words = [title for title in others if pd.to_numeric(events[title], errors="coerce").isna().all()]
    choices = (
        [title for title in others if _CONDITION_TITLE.fullmatch(title)]
        or [title for title in others if _CODE_TITLE.fullmatch(title)]
        or [title for title in words if events[title].dropna().duplicated().any()]
    )
    return _agreed(events, choices, path, setting) if choices else fallback


def only_kinds(tables: Sequence[pd.DataFrame]) -> bool:
    """Whether every `trial_type` is a kind of trial, such as `test` or `catch`, and not what it showed."""
    return bool(_filled(tables)["trial_type"].dropna().str.fullmatch(_KIND).all())


def finer_columns(tables: Sequence[pd.DataFrame], column: str | None) -> list[str]:
    """The columns that have more distinct values than `column`, and might say what was shown."""
    counts = _filled(tables).nunique()
    return list(counts.index[counts > counts.get(column, 1)])


def require_column(table: pd.DataFrame, column: str, path: Path, setting: str) -> str:
    """The title of the `column` that a `setting` names, as `read_table` spells it."""
    if (title := column_name(column)) not in table:
        raise InputError(
            f"{path} has no column '{column}', only {listing(table)}. Name the right one under `{setting}`."
            f"{spelling_hint(title, map(str, table))}"
        )
    return title


def is_of_type(trial_types: pd.Series, names: Iterable[str]) -> pd.Series:
    """Whether each trial type is one of `names`, in any case. `face` also matches `face/famous`."""
    return (trial_types.str.lower() + "/").str.startswith(tuple(f"{name.lower()}/" for name in names))


def written_twice(onsets: pd.Series, labels: pd.DataFrame) -> pd.Series:
    """Whether each row repeats another: the same `labels` at the same onset. The first is not marked."""
    order = onsets.sort_values(kind="stable")
    keys = [labels[title].astype("str").fillna("") for title in labels] or [pd.Series(0, labels.index)]
    return (order.groupby(keys).diff() <= _SAME_ONSET).reindex(onsets.index)


def just_after_the_end(onsets: pd.Series, seconds: float) -> pd.Series:
    """Which onsets lie past the end of a run of that many seconds because the recording stopped a bit early.

    None do if they are many or far past it: that speaks of wrong units or a wrong rate, and is to be refused.
    """
    late = onsets >= seconds
    few = late.sum() <= max(2, 0.05 * len(onsets)) and (onsets < seconds).any()
    return late & bool(few and onsets.max() <= seconds + _JUST_AFTER)


def _filled(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    events = pd.concat(tables, ignore_index=True).dropna(axis=1, how="all")
    return events[[title for title in events if not _BOOKKEEPING.search(title)]].astype("str")


def _naming_most(events: pd.DataFrame, stimuli: pd.DataFrame) -> list[str]:
    """The columns that name the most stimuli. Codes and counters can look like IDs that are numbers."""
    counts = {}
    for title in sorted(events, key=lambda title: title != "trial_type"):
        names = events[title].dropna()
        found = names.map(identify(names.unique(), stimuli)).dropna()
        amounts = pd.to_numeric(names, errors="coerce")
        if title != "trial_type" and amounts.notna().all():
            counting = (amounts.diff() == 1).mean() > 0.8 and not _IMAGE_TITLE.fullmatch(title)
            if counting or "trial_type" in counts or 2 * found.nunique() < min(len(stimuli), len(names)):
                continue
        if len(found) and (title == "trial_type" or 2 * len(found) >= len(names)):
            counts[title] = found.nunique()
    best = [title for title, count in counts.items() if count == max(counts.values())]
    return ["trial_type"] if "trial_type" in best else best


def _agreed(events: pd.DataFrame, titles: list[str], path: Path, setting: str) -> str:
    """The first of `titles`, if they all sort the trials into the same groups."""
    if len(events[titles].drop_duplicates()) > min(events[title].nunique(dropna=False) for title in titles):
        raise InputError(
            f"{path}: any of the columns {listing(titles)} could say what each trial showed. Name the one "
            f"that does under `{setting}`."
        )
    return titles[0]
