import shutil

import mne
import numpy as np
import pytest

from brainlayers.core.errors import InputError
from brainlayers.examples.characters_sim import physics
from brainlayers.meg.epoch_store import INFO_FILE
from brainlayers.meg.preprocess.cleaning import find_bad_channels, maxwell_filter
from brainlayers.meg.preprocess.subject import read_trials
from brainlayers.meg.recordings.files import MegRun
from brainlayers.meg.recordings.head import head_centre
from brainlayers.meg.recordings.settings import MegStudy, PreprocessMeg
from brainlayers.study.files.bids import Listing


def lone_run(folder):
    return MegRun(folder / "sub-01_task-a_meg.fif", Listing(folder, []))


def test_the_samples_unmarked_bad_channels_are_found(example, process):
    store = process({"source": "meg"}, example("meg_sample"))
    assert store.quality.bad_channels == ["EEG 053", "MEG 2443"]
    types = store.epochs()["channel_type"].to_series()
    assert types.value_counts().to_dict() == {"grad": 204, "mag": 102, "eeg": 59}
    assert 59 + 60 <= store.quality.rank <= 59 + 80
    sizes = store.epochs().std(["trial", "time"]).to_series()[types == "grad"]
    assert sizes["MEG 2443"] < 2 * sizes.median()


def test_a_mildly_faulty_channel_is_found_as_mne_finds_it(sample_raw, tmp_path):
    raw = sample_raw.copy().pick("meg").crop(0, 5.1).load_data().filter(None, 40)
    raw.info["bads"] = ["MEG 2443"]
    raw["MEG 0722"] = raw["MEG 0722"][0] + 4e-11 * np.sin(2 * np.pi * 3 * raw.times)
    expected, _ = mne.preprocessing.find_bad_channels_maxwell(
        raw, origin=head_centre(raw.info), regularize=None, h_freq=None, bad_condition="ignore"
    )
    found = find_bad_channels(raw.get_data(), raw.info, lone_run(tmp_path))
    assert "MEG 0722" in expected
    assert set(found) == {"MEG 2443", *expected}


def test_the_maxwell_filter_as_one_matrix_is_mnes(sample_raw, tmp_path):
    raw = sample_raw.copy().pick(["meg", "eeg"]).crop(0, 4).load_data()
    raw.info["bads"] = ["MEG 2443", "EEG 053"]
    destination = physics.moved(raw.info, np.array([0.004, 0, 0]))["dev_head_t"]
    expected = mne.preprocessing.maxwell_filter(raw, origin=head_centre(raw.info), destination=destination)
    data, run = raw.get_data(), lone_run(tmp_path)
    info = maxwell_filter(data, raw.info, run, destination, PreprocessMeg())
    size = expected.get_data().std(axis=1, keepdims=True)
    np.testing.assert_allclose(data / size, expected.get_data() / size, atol=1e-8)
    assert info["bads"] == ["EEG 053"]


@pytest.mark.parametrize(
    ("given", "ending", "output"),
    [
        ("sss_cal_3053.dat", "acq-calibration_meg.dat", "fineCal"),
        ("ct_sparse.fif", "acq-crosstalk_meg.fif", "crossTalk"),
    ],
)
def test_maxwell_output_agrees_with_maxfilter(reference, study, write_run, process, given, ending, output):
    """The error is under 1% of the signal with the correction file, and several times larger without."""
    files = reference / "data/maxwell"
    settings = {"find_bad_channels": False, "maxwell_regularize": False, "stimulus_window": (-0.3, 0.3)}

    def epochs_of(name):
        write_run(mne.io.read_raw_fif(files / name, allow_maxshield="yes"), {"onset": [0.5]}, kind="meg")
        store = process(**settings)
        return store.epochs()[0].where(lambda data: data["channel_type"] != "eeg", drop=True), store

    def snr(found):
        return float(np.median(expected.std("time") / (found - expected).std("time")))

    expected, store = epochs_of(f"test_move_anon_erm_{output}_raw_sss.fif")
    assert "Maxwell filtered (SSS)" not in store.quality.steps
    without, store = epochs_of("test_move_anon_erm_raw.fif")
    assert any(ending in note for note in store.quality.notes)
    shutil.copy(files / given, study / f"sub-01/meg/sub-01_{ending}")
    corrected = snr(epochs_of("test_move_anon_erm_raw.fif")[0])
    assert corrected > 100
    assert corrected > 3 * snr(without)


@pytest.mark.parametrize("maxwell", [True, False])
def test_runs_are_brought_to_one_head_position(sample_raw, write_run, process, maxwell):
    info = sample_raw.copy().pick("meg").crop(0, 0.1).load_data().del_proj().resample(100).info
    times = np.arange(200) / 100

    def field(at):
        return physics.normal_gain(physics.forward_model(at))[:, 150] * 1e-8

    shift = np.array([0.006, 0, 0.003])
    for run, sign in enumerate([1, -1], start=1):
        seated = physics.moved(info, sign * shift)
        data = np.outer(field(seated), np.exp(-0.5 * ((times - 0.8) / 0.03) ** 2))
        write_run(mne.io.RawArray(data, seated), {"onset": [0.5]}, f"task-a_run-{run}", "meg")
    store = process(find_bad_channels=False, maxwell=maxwell)

    expected = field(info)
    uncorrected = np.linalg.norm(field(seated) - expected)
    errors = np.linalg.norm(store.epochs().sel(time=0.3).values - expected, axis=1)
    assert errors.max() < 0.5 * uncorrected
    stored = mne.io.read_info(store.file(INFO_FILE))["dev_head_t"]["trans"]
    np.testing.assert_allclose(stored, info["dev_head_t"]["trans"], atol=1e-4)


def test_runs_with_and_without_the_filter_are_not_mixed(reference, study, write_run):
    for run, name in enumerate(["raw", "fineCal_raw_sss"], start=1):
        raw = mne.io.read_raw_fif(
            reference / f"data/maxwell/test_move_anon_erm_{name}.fif", allow_maxshield="yes"
        )
        write_run(raw, {"onset": [0.5]}, f"task-a_run-{run}", "meg")
    with pytest.raises(InputError, match=r"run-1_meg\.fif had no Maxwell filter"):
        read_trials(study, "sub-01", MegStudy())
