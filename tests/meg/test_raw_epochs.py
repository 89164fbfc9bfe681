import shutil

import mne
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from brainlayers.core.errors import InputError
from brainlayers.core.params import validate
from brainlayers.meg.epoch_store import INFO_FILE
from brainlayers.meg.preprocess.cleaning import filter_band
from brainlayers.meg.preprocess.cutting import cut, time_grid
from brainlayers.meg.preprocess.subject import read_trials
from brainlayers.meg.recordings.settings import MegStudy, PreprocessMeg

ONSETS = {"onset": [2.0, 5.0, 8.0], "trial_type": ["x", "y", "x"]}


def add_bumps(raw, seconds, channel="a"):
    raw[channel] = raw[channel][0] + sum(1e-4 * np.exp(-0.5 * ((raw.times - t) / 0.02) ** 2) for t in seconds)
    return raw


def peak_times(epochs, channel="a"):
    return epochs.sel(sensor=channel).idxmax("time").values.tolist()


def test_events_land_on_their_samples_despite_first_sample_and_delay(eeg, write_run, process):
    write_run(add_bumps(eeg(first_samp=12_345), np.add(ONSETS["onset"], 0.15)), ONSETS)
    assert peak_times(process().epochs()) == [0.15] * 3
    assert peak_times(process({"trigger_delay": 0.05}).epochs()) == [0.1] * 3


def test_only_brain_sensors_are_kept(eeg, write_run, process):
    folder = write_run(eeg(), ONSETS)
    (folder / "sub-01_task-a_channels.tsv").write_text("name\ttype\tstatus\na\tEEG\tgood\nb\tVEOG\tgood\n")
    assert process().epochs()["sensor"].values.tolist() == ["a", "c", "d"]


@pytest.mark.parametrize(
    "events",
    [
        "onset\tresponse_time\n2\t0.5\n5\tn/a\n8\t0.7\n",
        "onset\ttrial_type\n2\tx\n2.5\tresponse/left\n2.8\tresponse/right\n5\ty\n8\tx\n8.7\tresponse/right\n",
    ],
)
def test_response_locked_epochs_keep_the_baseline_of_their_stimulus(eeg, write_run, process, events):
    raw = add_bumps(eeg(), [2.5, 8.7])
    raw["b"] = raw["b"][0] + 1e-3 + 1e-4 * ((raw.times > 2.05) & (raw.times < 3))
    write_run(raw, events)
    store = process({"trigger_delay": 0.02})
    response = store.epochs("response")
    assert response["trial"].values.tolist() == [0, 2]
    assert peak_times(response) == [0, 0]
    np.testing.assert_allclose(response.sel(sensor="b").mean("time"), [1e-4, 0], atol=2e-6)
    np.testing.assert_allclose(store.trials()["response_time"], [0.48, np.nan, 0.68])


def test_runs_with_other_rates_and_bad_channels_are_joined_by_label(eeg, write_run, process):
    first, second = add_bumps(eeg(), [2.1, 5.1, 8.1]), add_bumps(eeg(rate=333.3, seed=1), [2.2, 5.2, 8.2])
    first.info["bads"] = ["b"]
    write_run(first, ONSETS, "task-a_run-2")
    folder = write_run(second.reorder_channels(second.ch_names[::-1]), ONSETS, "task-a_run-10")
    (folder / "sub-01_task-a_run-10_channels.tsv").write_text("name\tstatus\nd\tbad\n")
    store = process()
    assert store.epochs()["sensor"].values.tolist() == ["a", "c"]
    assert store.quality.bad_channels == ["b", "d"]
    assert peak_times(store.epochs()) == [0.1] * 3 + [0.2] * 3
    assert store.trials()["run"].tolist() == ["run-2"] * 3 + ["run-10"] * 3


def test_flat_and_missing_channels_are_found(eeg, write_run, process):
    raw = eeg()
    raw["b"], raw["c", 500] = 3e-6, np.nan
    write_run(raw, ONSETS)
    store = process()
    assert store.quality.bad_channels == ["b", "c"]
    assert np.isfinite(store.epochs()).all()


def test_unusable_trials_are_counted_and_the_rest_kept(eeg, write_run, process):
    raw = eeg(20, first_samp=1000).set_annotations(mne.Annotations(5.3, 0.1, "BAD_blink"))
    rows = [
        "0.1\t0\tx",
        "2\tn/a\tx",
        "5\t0\ty",
        "8\t0\tx",
        "8.5\t1\tBAD_jump",
        "11\t0\tn/a",
        "n/a\t0\tx",
        "14\t0\ty",
    ]
    write_run(raw, "\n".join(["onset\tduration\ttrial_type", *rows]))
    store = process()
    assert store.trials()["onset"].tolist() == [2, 14]
    assert store.quality.dropped_trials == {
        "too near an end of the run": 1,
        "in a span marked bad": 2,
        "no onset": 1,
        "no trial_type": 1,
    }


def test_untidy_events_in_any_order_are_joined_to_stimuli(eeg, write_run, process, study):
    (study / "stimuli.tsv").write_text("stimulus_id\tsize\tcode\n7\t2.5\t1e3\n007\t1\t007\nNA\tn/a\tNA\n")
    write_run(eeg(), "\ufeffOnset;Stimulus ID;Block;Sample\r\n8;NA;2;1\r\n\r\n2;007;1;2\r\n5;7;1;3\r\n")
    store = process()
    assert store.trials()["stimulus_id"].tolist() == ["007", "7", "NA"]
    assert store.trials()["block"].tolist() == ["run-1/1", "run-1/1", "run-1/2"]
    assert list(store.features()) == ["size", "code"]
    assert store.features()["code"].tolist() == ["007", "1e3", "NA"]
    np.testing.assert_array_equal(store.features()["size"], [1, 2.5, np.nan])


def test_trigger_values_are_classes_and_a_decimal_comma_is_refused(eeg, write_run, process):
    write_run(eeg(), "onset\tvalue\n2\t1\n5\t2\n8\t32\n")
    assert process().features()["trial_type"].tolist() == ["1", "2", "32"]
    write_run(eeg(), "onset\tcontrast\n2\t1\n5\t0,5\n")
    with pytest.raises(InputError, match="line 3: contrast is '0,5'"):
        process()


def test_check_lists_the_problems_of_all_runs(eeg, write_run, study):
    (study / "stimuli.tsv").write_text("stimulus_id\nx\ny\n")
    write_run(eeg(), ONSETS | {"onset": [2000, 5000, 8000]}, "task-a_run-1")
    write_run(eeg(), ONSETS | {"trial_type": ["x", "z", "x"]}, "task-a_run-2")
    write_run(eeg(), ONSETS | {"response_time": [500, 600, 700]}, "task-a_run-3")
    folder = write_run(eeg(), ONSETS, "task-a_run-4")
    (folder / "sub-01_task-a_run-4_eeg.fif").write_text("damaged")
    with pytest.raises(InputError) as caught:
        read_trials(study, "sub-01", MegStudy())
    expected = [
        "line 2, 3, 4: the onset 2000 is past",
        "line 3: stimuli.tsv has no z",
        "in seconds",
        "cannot be read",
    ]
    for run, (problem, text) in enumerate(zip(caught.value.problems, expected, strict=True), start=1):
        assert f"run-{run}" in problem
        assert text in problem


def test_the_task_is_asked_for_only_if_several_have_events(eeg, write_run, study):
    folder = write_run(eeg(), ONSETS)
    eeg().save(folder / "sub-01_task-rest_eeg.fif")
    assert len(read_trials(study, "sub-01", MegStudy())) == 3
    write_run(eeg(), {"onset": [3.0]}, "task-b")
    with pytest.raises(InputError, match=r"tasks a, b, rest.*meg\.task"):
        read_trials(study, "sub-01", MegStudy())
    assert len(read_trials(study, "sub-01", MegStudy(task="b"))) == 1


def test_a_job_past_the_memory_is_refused(eeg, write_run, process, monkeypatch):
    write_run(eeg(), ONSETS)
    monkeypatch.setattr("brainlayers.runtime.limits.MEMORY_SHARE", 1e-9)
    with pytest.raises(InputError, match="GB of memory"):
        process()


@pytest.mark.parametrize("wrong", [{"rate": 50}, {"high_pass": 45}, {"stimulus_window": [-200, 900]}])
def test_settings_that_would_spoil_the_data_are_refused(wrong):
    with pytest.raises(InputError):
        validate(wrong, PreprocessMeg, "preprocess_meg")


def test_only_the_papers_high_pass_leaks_a_lasting_response_into_the_baseline(eeg, write_run, process):
    onsets, shown = 3.0 * np.arange(2, 202), np.random.default_rng(0).permutation(200) < 100
    raw = eeg(612, rate=100.0)
    raw["a"] = raw["a"][0] + sum(
        2e-5 * ((raw.times > t + 0.1) & (raw.times < t + 0.9)) for t in onsets[shown]
    )
    write_run(raw, {"onset": onsets})

    def early_score(**settings):
        auc = roc_auc_score(shown, process(**settings).epochs().sel(sensor="a", time=-0.18))
        return max(auc, 1 - auc)

    # By chance, 200 trials stay below 0.6 in 99% of tries. A baseline hides only part of the leak.
    assert early_score() < 0.6 < early_score(high_pass=0.5)
    assert early_score(high_pass=0.5, baseline=False) > 0.75


@pytest.mark.parametrize("high_pass", [None, 0.5])
def test_the_filter_is_mnes(eeg, high_pass):
    raw = mne.concatenate_raws([eeg(first_samp=77).pick("eeg"), eeg(seed=1).pick("eeg")])
    expected = raw.copy().filter(high_pass, 40).get_data()
    data, rate = raw.get_data(), raw.info["sfreq"]
    filter_band(data, rate, np.array([raw.n_times / 2 / rate]), high_pass, 40)
    np.testing.assert_allclose(data, expected, atol=1e-15)


@pytest.mark.parametrize("rate", [125.0, 600.615])
def test_resampling_keeps_a_sine(rate):
    times, onset = time_grid((-0.2, 0.9), 100), 700 / rate
    epoch = cut(np.sin(2 * np.pi * 25 * np.arange(2000) / rate)[None], rate, np.array([onset]), times)
    np.testing.assert_allclose(epoch[0, 0], np.sin(2 * np.pi * 25 * (onset + times)), atol=2e-3)


@pytest.mark.parametrize(
    ("name", "kind", "sensor_type"),
    [
        ("test.edf", "eeg", "eeg"),
        ("test.vhdr", "eeg", "eeg"),
        ("test.sqd", "meg", "mag"),
        ("somMDYO-18av.ds", "meg", "mag"),
        ("test_ctf_comp_raw.fif", "meg", "mag"),
    ],
)
def test_other_formats_give_mnes_epochs(reference, study, process, name, kind, sensor_type):
    source = reference / "data/formats" / name
    path = study / f"sub-01/ses-1/{kind}/sub-01_ses-1_task-a_{kind}{source.suffix}"
    path.parent.mkdir(parents=True)
    if source.is_dir():
        path.mkdir()
        for file in source.iterdir():
            shutil.copy(file, path / file.name.replace(source.stem, path.stem))
    else:
        shutil.copy(source, path)
        for companion in ("test.eeg", "test.vmrk"):
            shutil.copy(source.with_name(companion), path.parent)
    raw = mne.io.read_raw(source, preload=True).filter(None, 40)
    rate = raw.info["sfreq"]
    sample = round(0.2 * rate)
    (study / "task-a_events.tsv").write_text(f"onset\n{sample / rate}\n")

    store = process(rate=rate, stimulus_window=(-0.1, 0.2), baseline=False)
    epochs = store.epochs()
    assert set(epochs["channel_type"].values) == {sensor_type}
    assert set(raw.info["bads"]) <= set(store.quality.bad_channels)
    assert epochs.sizes["sensor"] > 0.9 * raw.get_channel_types().count(sensor_type)
    samples = sample + np.round(epochs["time"].values * rate).astype(int)
    expected = raw.get_data(epochs["sensor"].values.tolist())[:, samples]
    np.testing.assert_allclose(epochs[0], expected, atol=1e-5 * np.abs(expected).max())


def test_a_real_events_table_gives_its_conditions(reference, eeg, write_run, process):
    write_run(eeg(500, rate=64.0), (reference / "data/formats/facerecognition_events.tsv").read_text())
    features = process().features()
    assert list(features) == ["stim_type"]
    assert features["stim_type"].nunique() == 3


def test_the_store_names_no_participant(eeg, write_run, process):
    raw = eeg().set_meas_date(1_700_000_000)
    raw.info["subject_info"] = {"last_name": "Participantname", "his_id": "Hospitalnumber"}
    write_run(raw, ONSETS)
    path = process().file(INFO_FILE)
    assert b"Participantname" not in path.read_bytes()
    assert b"Hospitalnumber" not in path.read_bytes()
    assert mne.io.read_info(path)["meas_date"] is None
