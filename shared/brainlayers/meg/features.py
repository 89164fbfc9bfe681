"""What can be decoded from a trial: its own columns, and those of the image that it showed."""

from pathlib import Path

import pandas as pd

from brainlayers.core.errors import refuse
from brainlayers.study.features import spoilt_amounts, typed
from brainlayers.study.files.tables import column_name

# The title under which trials carry the `object` of stimuli.tsv, apart from any of their own.
LISTED_OBJECT = "object_in_stimuli.tsv"
_BOOKKEEPING = {"subject", "session", "run", "block", "trial", "onset", "sample", "onset_sample"}
_NOT_FEATURES = {*_BOOKKEEPING, "response_time", "stimulus_id", "stim_file", LISTED_OBJECT}


def feature_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table[[title for title in table.columns if column_name(title) not in _NOT_FEATURES]]


def with_image_features(own: pd.DataFrame, trials: pd.DataFrame, stimuli: pd.DataFrame) -> pd.DataFrame:
    """The trials' `own` features, followed by the columns of `stimuli` for the image that each showed.

    `own` and `trials` are indexed by trial, and `stimuli`, which holds text, by `stimulus_id`. Where both
    have a column, a run keeps its own values if it has any.
    """
    if "stimulus_id" not in trials or stimuli.empty:
        return own
    if (stimuli["object"] == stimuli.index).all():
        stimuli = stimuli.drop(columns="object")
    refuse(spoilt_amounts(stimuli := feature_columns(stimuli), Path("stimuli.tsv")))
    features, titles = own.copy(), {column_name(title): title for title in own.columns}
    for name, listed in stimuli.reindex(trials["stimulus_id"]).set_axis(trials.index).items():
        if (title := titles.get(str(name))) is None:
            features[name] = typed(listed)
        elif (lacking := own[title].isna().groupby(trials["run"]).transform("all")).any():
            given = own[title].convert_dtypes().astype("str")
            features[title] = typed(given.mask(lacking, listed))
    return features.dropna(axis=1, how="all")
