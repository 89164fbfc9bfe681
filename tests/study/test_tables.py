import numpy as np
import pandas as pd
import pytest

from brainlayers.core.errors import InputError
from brainlayers.study.files.stimuli import event_stimuli, read_stimuli
from brainlayers.study.files.tables import numbers, read_table

CLEAN = "stimulus_id\tsize\n007\t1.5\nNA\tn/a\n1e3\t2\n"


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "t.tsv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.tsv", ["stimulus_id"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", "; "),
        CLEAN.replace("stimulus_id\tsize", " Stimulus ID \tSIZE"),
        CLEAN.replace("\n", "\t\t\n\n\t\n"),
        CLEAN.replace("007", '"007"').replace("\tn/a", ""),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    read = table(tmp_path, text)
    assert read["stimulus_id"].tolist() == ["007", "NA", "1e3"]
    np.testing.assert_array_equal(numbers(read, "size", tmp_path), [1.5, np.nan, 2])


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (CLEAN, "utf-16", "not UTF-8"),
        ("My stimuli\n" + CLEAN, "utf-8", "line 1: there is no column 'stimulus_id'"),
        ("stimulus_id\tsize\tSize\n", "utf-8", "'size' appears twice"),
        (CLEAN + "a\t1\textra\n", "utf-8", "line 5: more cells"),
        (CLEAN + '"a\t1\nb\t2\n', "utf-8", "stray quotation mark"),
        ("\n", "utf-8", "is empty"),
    ],
)
def test_an_unreadable_table_is_refused_with_the_cause(tmp_path, text, encoding, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text, encoding)


def test_a_decimal_comma_is_never_guessed_at(tmp_path):
    with pytest.raises(InputError, match="line 2: size is '1,500'"):
        numbers(table(tmp_path, CLEAN.replace("1.5", "1,500")), "size", tmp_path)


def test_every_problem_in_the_stimuli_is_listed_at_once(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "stimuli.tsv").write_text("stimulus_id\tstim_file\na\ta.png\na\ta.png\nb\tb.png\n\ta.png\n")
    with pytest.raises(InputError) as caught:
        read_stimuli(tmp_path)
    assert len(caught.value.problems) == 3
    assert all(part in str(caught.value) for part in ["lines 2, 3", "no image 'b.png'", "line 5"])


def test_events_name_stimuli_by_id_or_file(tmp_path):
    stimuli = pd.DataFrame({"stim_file": ["stimuli/1.png", "stimuli/10.png"]}, index=["img1", "img10"])
    events = pd.DataFrame({"stim_file": ["10.png", None, "stimuli\\1.png"], "trial_type": "image"})
    assert event_stimuli(events, stimuli, tmp_path, "stim_file").fillna("").tolist() == ["img10", "", "img1"]
    with pytest.raises(InputError, match="has no img2"):
        event_stimuli(pd.DataFrame({"trial_type": ["img1", "img2"]}), stimuli, tmp_path, "trial_type")


def test_both_spellings_of_an_accent_are_one_label_but_a_file_keeps_its_name(tmp_path):
    read = table(tmp_path, "stimulus_id\tstim_file\ncaf\u00e9\ta.png\ncafe\u0301\tcafe\u0301.png\n")
    assert read["stimulus_id"].nunique() == 1
    assert read["stim_file"].iloc[1] == "cafe\u0301.png"


def test_a_huge_table_is_refused_by_its_size_alone(tmp_path):
    with (tmp_path / "t.tsv").open("wb") as file:
        # Reading would fail at the first byte, with another message.
        file.write(b"\xff")
        file.truncate(2 * 10**9)
    with pytest.raises(InputError, match=r"t\.tsv takes 2,000 MB"):
        read_table(tmp_path / "t.tsv")


def test_cells_without_a_title_are_refused_unless_they_are_row_numbers(tmp_path):
    assert list(table(tmp_path, ",stimulus_id,,size\n0,a,,1\n")) == ["stimulus_id", "size"]
    with pytest.raises(InputError, match="column 2 has cells but no title"):
        table(tmp_path, "stimulus_id,,size\na,face,1\n")
