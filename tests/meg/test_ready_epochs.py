import mne
import numpy as np
import pandas as pd
import pytest

from brainlayers.core.errors import InputError
from brainlayers.study.watching.index import write_index
from tests.helpers import contents


@pytest.fixture
def save_epochs(study):
    def save(data, metadata=None, bads=()):
        info = mne.create_info(["a", "b", "c", "d", "eye", "trig"], 100.0, ["eeg"] * 4 + ["eog", "stim"])
        info["bads"] = list(bads)
        events = np.column_stack([np.arange(6) * 100, np.zeros(6, int), [1, 2] * 3])
        epochs = mne.EpochsArray(data, info, events, -0.1, {"face": 1, "house": 2}, metadata=metadata)
        (study / "epochs").mkdir()
        epochs.save(study / "epochs/sub-01-epo.fif")

    return save


@pytest.fixture
def data():
    return np.random.default_rng(0).normal(5e-6, 1e-6, (6, 6, 30))


def test_ready_epochs_win_over_raw_files_and_stay_as_they_are(save_epochs, data, eeg, write_run, process):
    metadata = pd.DataFrame({"Run": [1, 1, 1, 2, 2, 2], "seen": [True, False] * 3, "size": range(6)})
    save_epochs(data, metadata.set_axis(range(10, 16)))
    write_run(eeg(), {"onset": [2.0]})
    store = process()
    np.testing.assert_allclose(store.epochs(), data[:, :4], rtol=1e-6)
    assert store.trials()["run"].tolist() == list("111222")
    assert list(store.features()) == ["seen", "size", "event"]
    assert store.features()["event"].tolist() == ["face", "house"] * 3
    assert process({"source": "eeg"}).quality.origin == "raw"


def test_channels_and_trials_without_signal_are_dropped_and_named(save_epochs, data, process):
    data[:, 1], data[2, 0, 5], data[4] = 0, np.nan, 0
    save_epochs(data, bads=["c"])
    store = process()
    assert store.quality.bad_channels == ["b", "c"]
    assert store.quality.dropped_trials == {"flat or missing signal": 2}
    assert store.features().index.tolist() == store.epochs()["trial"].values.tolist() == [0, 1, 3, 5]


def test_rank_sees_an_average_reference(save_epochs, data, process):
    data[:, :4] -= data[:, :4].mean(axis=1, keepdims=True)
    save_epochs(data)
    assert process().quality.rank == 3


def test_epochs_past_memory_are_refused_before_they_are_read(save_epochs, data, process, monkeypatch):
    save_epochs(data)
    store = process()
    monkeypatch.setattr("brainlayers.runtime.limits.MEMORY_SHARE", 1e-9)
    with pytest.raises(InputError, match="GB of memory"):
        store.epochs()


def test_a_misspelt_bad_channel_is_refused(save_epochs, data, process):
    save_epochs(data)
    with pytest.raises(InputError, match="has no channel A,"):
        process({"bad_channels": ["A"]})


def test_the_stage_writes_the_same_bytes_as_the_library(
    save_epochs, data, study, run_stage, process, tmp_path
):
    save_epochs(data)
    write_index("study", study, tmp_path / "index")
    params = {"studies": {"study": {"meg": {}}}, "preprocess_meg": {}}
    done = run_stage(
        "preprocess_meg",
        "--recording",
        tmp_path / "index/sub-01/meg.json",
        "--out",
        "out.zarr",
        params=params,
    )
    assert done.returncode == 0, done.stderr

    assert contents(tmp_path / "out.zarr") == contents(process().path)


def test_metadata_name_their_stimuli_under_any_capitals(save_epochs, data, process, study):
    (study / "stimuli.tsv").write_text("stimulus_id\tsize\n1\t0.5\n2\t1.5\n")
    save_epochs(data, pd.DataFrame({"Stimulus ID": [2, 1, np.nan, 1, 2, 2]}))
    np.testing.assert_array_equal(process().features()["size"], [1.5, 0.5, np.nan, 0.5, 1.5, 1.5])
