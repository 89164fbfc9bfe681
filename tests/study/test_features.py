import numpy as np
import pandas as pd
import pytest

from brainlayers.analyses.virtual_sensors.layers.feature_table import read_features
from brainlayers.core.errors import InputError
from brainlayers.numerics.decoder.targets import to_target
from brainlayers.study.features import typed


def feature(folder, title, cells):
    rows = [f"s{number};{cell}" for number, cell in enumerate(cells.split())]
    (folder / "stimuli.tsv").write_text("\n".join([f"stimulus_id;{title}", *rows]), encoding="utf-8")
    return to_target(read_features(folder)[title])


def test_an_amount_stays_one_however_its_gaps_are_written(tmp_path):
    size = feature(tmp_path, "size", "1.5 NaN NA #N/A n/a -2 1e-1 1.5e3")
    assert not size.classes
    assert size.values[size.known].tolist() == [1.5, -2, 0.1, 1500]


@pytest.mark.parametrize(
    ("title", "cells", "classes"),
    [
        ("category", "1 2 3 NaN", "1 2 3"),
        ("code", "007 7 1e3", "007 1e3 7"),
        ("character", "4 6 8 H", "4 6 8 H"),
        ("code", "01 02 10 11 12 13 14 15 16 17 18", "01 02 10 11 12 13 14 15 16 17 18"),
        ("hand", "left right -", "- left right"),
        ("region", "EU NA AS", "AS EU NA"),
        ("seen", "true TRUE False", "False True"),
    ],
)
def test_codes_and_ids_are_classes(tmp_path, title, cells, classes):
    assert feature(tmp_path, title, cells).classes == tuple(classes.split())


def test_numeric_trigger_codes_are_classes():
    assert to_target(typed(pd.Series([1, 2, 32, np.nan], name="trial_type"))).classes == ("1", "2", "32")


@pytest.mark.parametrize("cells", ["1,5 2,25 3", "#DIV/0! 2 3", "1.5cm 2.5 3", "−1 0 1", "1,200.5 2.5 3"])
def test_a_miswritten_amount_is_never_decoded_as_classes(tmp_path, cells):
    with pytest.raises(InputError, match=r"stimuli.tsv, stimulus_id s0.*: size is"):
        feature(tmp_path, "size", cells)


@pytest.mark.parametrize("stray", ["15cm", "-", "?", "fifteen", "x", "<5", "l5", "1e3", "inf", "3-4"])
def test_whole_numbers_with_one_stray_cell_are_refused(tmp_path, stray):
    with pytest.raises(InputError, match=r"stimulus_id s0: size is"):
        feature(tmp_path, "size", f"{stray} 1 2 3 4 5 6 7 8 9 10 11 12 13")


@pytest.mark.parametrize("cells", ["- 0 1", "- - - - 2 3", "15cm 2 3", "(1) (2) 3", "1- 2- 3"])
def test_a_gap_a_unit_or_a_sign_is_never_a_class_however_few_the_numbers(tmp_path, cells):
    with pytest.raises(InputError, match="size is"):
        feature(tmp_path, "size", cells)
