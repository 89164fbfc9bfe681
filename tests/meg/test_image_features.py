"""The columns of stimuli.tsv, which are joined to the trials when a store is read."""

import pytest

from brainlayers.core.errors import InputError
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.meg.preprocess.subject import read_trials
from brainlayers.meg.preprocess.trials import with_all_features
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.study.watching.index import write_index

TABLE = "stimulus_id\tsize\tobject\tkind\na\t1\tcat\tx\nb\t{}\tcat\ty\n"


@pytest.fixture
def store(study, write_run, eeg, process):
    """Of two runs, of which the first has a `size` of its own."""
    (study / "stimuli.tsv").write_text(TABLE.format(2))
    events = {"onset": [2, 5], "stimulus_id": ["b", "a"]}
    write_run(eeg(), events | {"size": [7, 8]}, "task-a_run-1")
    write_run(eeg(seed=1), events, "task-a_run-2")
    return process()


def test_runs_keep_their_own_values_and_the_store_holds_no_others(store, study):
    features = store.features()
    assert features.to_dict("list") == {"size": [7, 8, 2, 1], "object": ["cat"] * 4, "kind": list("yxyx")}
    assert store.trials()["object"].tolist() == ["cat"] * 4
    assert list(store.table("features")) == ["trial", "size"]
    assert with_all_features(read_trials(study, "sub-01", MegStudy()), study)[1].equals(features)


def test_a_store_moves_with_its_index_and_never_loses_features_in_silence(store, tmp_path):
    expected, moved = store.features(), tmp_path / "moved"
    moved.mkdir()
    (tmp_path / "epochs").rename(moved / "epochs")
    with pytest.raises(InputError, match=r"features\.json, which is missing"):
        EpochStore(moved / "epochs/sub-01.zarr").features()
    (tmp_path / "index").rename(moved / "index")
    assert EpochStore(moved / "epochs/sub-01.zarr").features().equals(expected)


def test_a_miswritten_number_that_is_added_later_is_refused(store, study, tmp_path):
    (study / "stimuli.tsv").write_text(TABLE.format("2,5"))
    write_index("study", study, tmp_path / "index")
    with pytest.raises(InputError, match=r"stimuli\.tsv, stimulus_id b: size is '2,5'"):
        store.features()
