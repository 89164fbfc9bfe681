"""Which columns of a subject's features are decoded, and on which trials."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from brainlayers.core.errors import InputError, listing, spelling_hint
from brainlayers.meg.labels.images import enough_images, image_labels
from brainlayers.meg.labels.settings import StudyFeatures
from brainlayers.numerics.decoder.targets import to_target
from brainlayers.study.files.tables import column_name

# A class that comes at most once a run is a marker, such as `start`, if the usual one is this much commoner.
_MARKER_RATIO = 3
_MOST_STRAYS = 0.05
NOTHING_TO_DECODE = (
    "Nothing in {} can be decoded. Add a column that varies over trials to the events or to the epochs' "
    "metadata."
)


def subject_labels(features: pd.DataFrame, study: StudyFeatures) -> tuple[pd.DataFrame, list[str]]:
    """All of `features`, those to decode under the settings' spelling; and the names of those."""
    spellings: dict[str, str] = {}
    for name in [*(study.features or features.columns), *filter(None, [study.category])]:
        spellings.setdefault(column_name(name), name)
    titles = {title: spellings.get(column_name(title), title) for title in features.columns}
    return features.rename(columns=titles), list(spellings.values())


def select_features(features: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The columns `names`, whatever their capitals and spaces. An absent one is missing on all trials."""
    titles = {column_name(title): title for title in features.columns}
    found = {name: features.get(titles.get(column_name(name), name), np.nan) for name in names}
    return pd.DataFrame(found, features.index)


def unknown_features(wanted: Iterable[str], columns: list[str], study: str | None) -> list[str]:
    """A problem for each of `wanted` that is not among the `columns` of any subject."""
    known = set(map(column_name, columns))
    return [
        f"studies.{study}.decode.features: no subject has a feature '{name}'. They have {listing(columns)}."
        + spelling_hint(column_name(name), columns)
        for name in wanted
        if column_name(name) not in known
    ]


def without_rare_classes(
    labels: pd.DataFrame, runs: pd.Series, images: pd.Series | None, n_folds: int
) -> tuple[pd.DataFrame, dict[str, str]]:
    """`labels` without the classes that are too rare to decode; and those classes, with their counts.

    A feature that would be left with one class stays as it is, and is later skipped with the reason.
    """
    labels, counted = labels.copy(), {}
    for name in labels.columns:
        column = labels[name]
        counts = column.value_counts()
        # Numbers count if they are the codes of two classes, which a stray code would turn into an amount.
        two_codes = (counts >= n_folds).sum() == 2 and counts.iloc[2:].sum() <= _MOST_STRAYS * counts.sum()
        if len(counts) <= 2 or not (to_target(column).classes or two_codes):
            continue
        most_in_a_run = column.groupby(runs).value_counts().groupby(level=1).max().reindex(counts.index)
        marker = (most_in_a_run == 1) & (_MARKER_RATIO * counts <= column.map(counts).median())
        rare = counts.index[(counts < n_folds) | marker].tolist()
        if (by_image := image_labels(column.mask(column.isin(rare)), images)) is not None:
            # Such as the one target image: with it, no images could be held out.
            alone = ~by_image.duplicated(keep=False)
            if not alone.all() and enough_images(by_image[~alone]):
                rare += by_image[alone].tolist()
        if rare and len(counts) - len(rare) > 1:
            labels[name] = column.mask(column.isin(rare))
            counted[name] = listing((f"'{each}' ({counts[each]})" for each in rare), 6)
    return labels, counted


def evidence_and_category(
    features: pd.DataFrame, study: StudyFeatures, name: str | None, subject: str
) -> tuple[str, str] | None:
    """The names of the pair to regress on. One that the study `name` sets must fit; the default need not."""
    titles, pair = {column_name(title): title for title in features.columns}, []
    for role, given, n_classes, expected in [
        ("evidence", study.evidence, 0, "numbers with three or more values"),
        ("category", study.category, 2, "two values"),
    ]:
        title = titles.get(column_name(given or role))
        target = to_target(features[title]) if title else None
        if target and len(target.classes) == n_classes and len(np.unique(target.values[target.known])) > 1:
            pair.append(target.name)
        elif study.evidence or study.category:
            raise InputError(
                f"studies.{name}.decode.{role} should name a feature that holds {expected}, but in "
                f"{subject} '{given or role}' is not one. The features are {listing(features)}."
                + ("" if target else spelling_hint(given or role, features.columns))
            )
    return (pair[0], pair[1]) if len(pair) == 2 else None
