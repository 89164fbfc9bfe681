from pathlib import Path

import pandas as pd
import pytest

from brainlayers.core.errors import InputError
from brainlayers.study.files.stimuli import identify
from brainlayers.study.files.tables import read_table
from brainlayers.study.listing.events import find_stimulus_column, just_after_the_end, written_twice


def column(events, ids=None):
    stimuli = None if ids is None else pd.DataFrame(index=list(ids))
    return find_stimulus_column([pd.DataFrame(events).astype("str")], stimuli, Path("events.tsv"), "setting")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("ds004192", "file_path"), ("ds001499", "stim_file"), ("ds003825", "stim"), ("ds004212", "value")],
)
def test_the_image_column_of_public_data_sets(reference, name, expected):
    (path,) = (reference / "data/layouts" / name).rglob("*_events.tsv")
    assert column(read_table(path)) == expected


@pytest.mark.parametrize(
    ("events", "ids", "expected"),
    [
        ({"trial_type": "stimulus", "value": [11, 12, 11]}, None, "value"),
        ({"trial_type": ["face", "house", "face"], "value": [1, 2, 3]}, None, "trial_type"),
        ({"trial_type": ["face", "face"], "image": ["a.png", "b.png"]}, None, "image"),
        ({"trial_type": ["face", "face"], "image": ["a.png", "b.png"]}, ["face"], "trial_type"),
        (
            {"trial_type": "exp", "count": range(1, 9), "hand": [1, 2] * 4, "nr": [3, 1, 4, 2, 8, 5, 7, 6]},
            "12345678",
            "nr",
        ),
        ({"trial_type": "stimulus", "jitter": [0.1, 0.2, 0.1]}, None, "trial_type"),
    ],
)
def test_the_column_that_says_what_was_shown(events, ids, expected):
    assert column(events, ids) == expected


def test_two_columns_that_name_different_images_are_refused():
    with pytest.raises(InputError, match=r"prime, probe could .* `setting`"):
        column({"prime": ["a.png", "b.png", "a.png"], "probe": ["a.png", "a.png", "b.png"]})


def test_a_path_names_an_image_only_if_it_fits_one():
    stimuli = pd.DataFrame(
        {"stim_file": ["stimuli/cat/1.png", "stimuli/dog/1.png", "stimuli/dog/2.png"]}, ["7", "007", "x"]
    )
    names = ["cat/1.png", "2.png", "C:\\lab\\stimuli\\dog\\1.png", "7.0", "007", "1.png", "cat/2.png", "07"]
    assert identify(names, stimuli) == dict(zip(names, ["7", "x", "007", "7", "007"], strict=False))


def test_only_the_same_label_at_the_same_onset_is_a_repeat():
    rows = pd.DataFrame({"onset": [5, 1, 1.001, 1, 1.1, 5], "name": [None, "a", "a", "b", "a", None]})
    assert written_twice(rows["onset"], rows[["name"]]).tolist() == [False, False, True, False, False, True]


@pytest.mark.parametrize(
    ("late", "dropped"), [([100], 1), ([101, 104], 2), ([101, 104, 107], 0), ([101, 4000], 0)]
)
def test_only_a_few_events_just_past_the_end_are_dropped(late, dropped):
    assert just_after_the_end(pd.Series([*range(0, 100, 5), *late]), 100).sum() == dropped
