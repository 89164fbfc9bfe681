"""A table of trials, from events or metadata: each one's image, bookkeeping and features."""

import re
from pathlib import Path

import pandas as pd

from brainlayers.core.errors import refuse
from brainlayers.meg.features import LISTED_OBJECT, feature_columns, with_image_features
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.study.features import spoilt_amounts, typed
from brainlayers.study.files.stimuli import IMAGE_FILE, event_stimuli, identify, known_stimuli
from brainlayers.study.files.tables import column_name
from brainlayers.study.listing.events import find_image_column, require_column

_KEPT = ["run", "block", "onset", "response_time", "stimulus_id", "object"]
_SETTING = "meg.stimulus_column"
_NUMBERED_IMAGE = re.compile(
    r"(?i)(?:^|[/_ -])(?:im(?:a?ge?)?|pic(?:ture)?|stim(?:ulus)?|exemplar)[-_ ]?\d+$"
)
# A column titled `stimulus` or `object` with fewer values than this holds conditions, such as face and house.
_FEWEST_IMAGES = 6


def image_column(
    table: pd.DataFrame, stimuli: pd.DataFrame | None, path: Path, study: MegStudy
) -> str | None:
    """The column of `table` that names each trial's image, by its `column_name`. None if there is none."""
    text = _as_text(table)
    if study.stimulus_column:
        return require_column(text, study.stimulus_column, path, _SETTING)
    text = text.dropna(axis=1, how="all")
    if stimuli is None and "stimulus" in text and text["stimulus"].nunique() < _FEWEST_IMAGES:
        text = text if _look_like_images(text["stimulus"]) else text.drop(columns="stimulus")
    if found := find_image_column([text], stimuli, path, _SETTING):
        return found
    if stimuli is None:
        return next((title for title in text.columns if _look_like_images(text[title])), None)
    if "event" in text and _event_images(text["event"], stimuli).dropna().isin(stimuli.index).all():
        return "event"
    return "trial_type" if "trial_type" in text else None


def with_stimuli(
    trials: pd.DataFrame, stimuli: pd.DataFrame | None, path: Path, study: MegStudy
) -> pd.DataFrame:
    """`trials`, read from `path`, with `stimulus_id` and the bookkeeping of `stimuli` if they name images."""
    refuse(spoilt_amounts(feature_columns(trials), path))
    if (column := image_column(trials, stimuli, path, study)) is None:
        return trials
    names = _as_text(trials)
    if column == "event" and stimuli is not None:
        names["event"] = _event_images(names["event"], stimuli)
    shown = event_stimuli(names, stimuli, path, column)
    trials = trials.drop(columns=[title for title in trials.columns if column_name(title) == "stimulus_id"])
    trials["stimulus_id"] = shown
    if stimuli is None:
        return trials
    grouped = (stimuli["object"] != stimuli.index).any()
    known = [*map(column_name, trials.columns), *([] if grouped else ["object"])]
    added = stimuli.drop(columns=known, errors="ignore").rename(columns={"object": LISTED_OBJECT})
    return trials.join(added, on="stimulus_id")


def split_columns(trials: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The bookkeeping and the trials' own features, as the store holds them."""
    features = {title: typed(column) for title, column in feature_columns(trials).items()}
    own = {column_name(title): trials[title] for title in trials.columns}
    if (listed := own.get(LISTED_OBJECT)) is not None:
        own["object"] = own.get("object", listed).fillna(listed)
    if "object" in own and "stimulus_id" not in own and own["object"].nunique() < _FEWEST_IMAGES:
        del own["object"]
    books = pd.DataFrame({title: own[title] for title in _KEPT if title in own}, index=trials.index)
    for title in ("run", "block"):
        books[title] = books[title].astype("str").fillna("1") if title in books else "1"
    if "session" in own:
        # Runs are usually numbered afresh in each session.
        books["run"] = own["session"].astype("str").fillna("1") + "/" + books["run"]
    books["block"] = books["run"] + "/" + books["block"]
    return books.filter(_KEPT), pd.DataFrame(features, index=trials.index).dropna(axis=1, how="all")


def with_all_features(trials: pd.DataFrame, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What `EpochStore.trials` and `.features` will give for these trials of the study in `folder`."""
    (books, own), stimuli = split_columns(trials), known_stimuli(folder)
    return books, own if stimuli is None else with_image_features(own, books, stimuli)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    # Whole numbers in the metadata of epochs turn into floats beside a missing one.
    text = table.rename(columns=column_name).convert_dtypes().astype("str")
    return text.mask(text.isin(["", "n/a"]))


def _look_like_images(names: pd.Series) -> bool:
    names = names.dropna()
    return bool((names.str.contains(IMAGE_FILE) | names.str.contains(_NUMBERED_IMAGE)).mean() > 0.5)


def _event_images(events: pd.Series, stimuli: pd.DataFrame) -> pd.Series:
    """MNE's event names as stimulus IDs where they are any, whole or in their last tag."""
    tags = events.str.rpartition("/")[2]
    known = identify({*events.dropna(), *tags.dropna()}, stimuli)
    return events.map(known).astype("str").fillna(tags.map(known).astype("str")).fillna(events).astype("str")
