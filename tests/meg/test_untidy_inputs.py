"""Recordings as labs really have them."""

import shutil

import mne
import numpy as np
import pandas as pd
import pytest

from brainlayers.analyses.decoding.check import check_recordings
from brainlayers.analyses.decoding.entry import propose
from brainlayers.core.errors import InputError
from brainlayers.meg.labels.settings import DecodeSettings, StudyFeatures
from brainlayers.meg.preprocess.channels import eye_names, sensor_names, sort_channels
from brainlayers.meg.preprocess.events import counts_samples, read_events
from brainlayers.meg.preprocess.subject import read_trials
from brainlayers.meg.recordings.settings import MegStudy, PreprocessMeg
from brainlayers.study.files.tables import read_table

EVENTS = {"onset": 1 + 1.5 * np.arange(12), "trial_type": ["x", "y"] * 6}


def sort(tmp_path, names, table=None, types="eeg", **facts):
    info = mne.create_info(names, 100, types)
    if table:
        pd.DataFrame(table).to_csv(tmp_path / "channels.tsv", sep="\t", index=False)
    sort_channels(info, MegStudy(**facts), tmp_path / "run.fif", table and tmp_path / "channels.tsv")
    return sensor_names(info), eye_names(info)


def events_of(tmp_path, rows, stimuli=None, **facts):
    pd.DataFrame(rows).to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    return read_events(tmp_path / "events.tsv", stimuli, 100, 250, MegStudy(**facts))


def save_epochs(study, data, metadata=None, names=("a", "b", "c", "d"), subject="sub-01", rate=100):
    info, n = mne.create_info(list(names), rate, "eeg"), len(data)
    events = np.column_stack([np.arange(n) * 100, np.zeros(n, int), 1 + np.arange(n) % 3])
    (study / "epochs").mkdir(exist_ok=True)
    ids = {"face/im1": 1, "face/im2": 2, "catch": 3}
    epochs = mne.EpochsArray(data, info, events, -0.1, ids, metadata=metadata, proj=False)
    epochs.save(study / f"epochs/{subject}-epo.fif", overwrite=True)
    return epochs


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(0, 1e-6, (18, 4, 30))


def test_eye_and_body_channels_typed_as_eeg_are_known_by_name(tmp_path):
    scalp, eyes = (
        ["Fp1", "PO7", "Oz", "Iz", "E1", "O1", "EEG 001"],
        ["HEOG", "EOG-left", "vEOG", "LO1", "VEO"],
    )
    names = [*scalp, *eyes, "E127", "ECG", "EKG1", "EMG chin", "EXG3", "GSR1", "Status"]
    assert sort(tmp_path, names, eye_channels=["E127"]) == (scalp, [*eyes, "E127"])
    with pytest.raises(InputError, match=r"no channel E128, which the study's meg\.eye_channels"):
        sort(tmp_path, names, eye_channels=["E128"])


def test_channels_that_the_table_names_otherwise_are_matched_in_order_or_refused(tmp_path):
    table = {"name": ["FZ", "Cz", "HEOG", "Heart"], "type": ["EEG", "EEG", "HEOG", "ECG"]}
    assert sort(tmp_path, ["Fz", "Cz", "X1", "X2"], table) == (["Fz", "Cz"], ["X1"])
    with pytest.raises(InputError, match=r"line 4, 5: the recording has no channel HEOG, Heart.*X1, X2"):
        sort(tmp_path, ["X1", "X2", "Fz", "Cz"], table)
    assert sort(tmp_path, ["Fz", "Cz"], table) == (["Fz", "Cz"], [])
    with pytest.raises(InputError, match="line 2: status is 'noisy'"):
        sort(tmp_path, ["Fz", "Cz"], {"name": ["Fz"], "status": ["noisy"]})


def test_things_megs_sensors_typed_other_keep_the_recordings_types(reference, tmp_path):
    [path] = (reference / "data/layouts/ds004212").rglob("*_channels.tsv")
    table = read_table(path)
    types = table["type"].map({"OTHER": "mag", "MISC": "misc"}).fillna("ref_meg").tolist()
    info = mne.create_info(table["name"].str.split("-").str[0].tolist(), 1200, types)
    sort_channels(info, MegStudy(), tmp_path, path)
    assert len(sensor_names(info)) == 272
    with pytest.raises(InputError, match="no good MEG or EEG channels"):
        sort(tmp_path, ["BG1"], types="ref_meg")


def test_eye_channels_are_cut_like_the_sensors_and_stored_apart(eeg, write_run, process, study):
    raw = eeg(20)
    raw["eye"] = raw["c"] = raw["a"][0]
    raw["eye", 4900] = np.nan
    write_run(raw.rename_channels({"c": "VEOG"}), EVENTS)
    (study / "channels.tsv").write_text("name\ttype\nd\tECG\n")
    store = process()
    assert store.epochs()["sensor"].values.tolist() == ["a", "b"]
    assert store.eyes()["sensor"].values.tolist() == ["VEOG", "eye"]
    np.testing.assert_allclose(store.eyes(), store.epochs().sel(sensor=["a", "a"]), atol=1e-12)
    assert "VEOG, d" in store.quality.notes[0]


def test_inactive_projectors_are_applied_as_mne_does(eeg, write_run, process, study, noise):
    vector = {
        "nrow": 1,
        "ncol": 4,
        "row_names": None,
        "col_names": list("abcd"),
        "data": np.c_[[1, 2, 0, 1.0]].T,
    }
    projector = mne.Projection(data=vector, desc="blink", active=False)
    raw = eeg(20, rate=100.0).add_proj(projector)
    raw.info["bads"] = ["d"]
    write_run(raw, EVENTS)
    events = np.outer(100 * EVENTS["onset"], [1, 0, 0]).astype(int) + np.array([0, 0, 1])
    expected = mne.Epochs(raw.filter(None, 40), events, tmin=-0.2, tmax=0.9, baseline=(None, -0.01))
    np.testing.assert_allclose(process().epochs(), expected.get_data(list("abc")), atol=1e-11)

    ready = save_epochs(study, noise).add_proj(projector)
    ready.save(study / "epochs/sub-01-epo.fif", overwrite=True)
    np.testing.assert_allclose(process().epochs(), ready.apply_proj().get_data(), atol=1e-11)


def test_an_average_reference_does_not_spread_an_eye_channel_typed_as_eeg(study, process, noise):
    ready = save_epochs(study, noise, names=["a", "b", "c", "HEOG"]).set_eeg_reference(projection=True)
    ready.save(study / "epochs/sub-01-epo.fif", overwrite=True)
    store, scalp = process(), noise[:, :3]
    np.testing.assert_allclose(store.epochs(), scalp - scalp.mean(axis=1, keepdims=True), atol=1e-11)
    np.testing.assert_allclose(store.eyes(), noise[:, 3:], atol=1e-11)


@pytest.mark.parametrize("marked", ["trial_type", "value", "annotation"])
def test_epochs_across_a_join_are_dropped_and_its_jump_reaches_no_other(eeg, write_run, process, marked):
    raw, rows, joins = eeg(20, first_samp=500), pd.DataFrame(EVENTS), [4.3, 9.45]
    for join in joins:
        # The marker is a sample early, and the second join lies 50 ms after an epoch.
        raw["a", round(250 * join) + 1 :] = raw["a", round(250 * join) + 1 :][0] + 5e-3
    if marked == "annotation":
        raw.set_annotations(mne.Annotations(joins, 30, "New Segment/"))
    else:
        rows = pd.concat([rows, pd.DataFrame({"onset": joins, "duration": 30, marked: "boundary"})])
    write_run(raw, rows)
    store = process()
    assert store.quality.dropped_trials == {"across a join in the recording": 1}
    assert 4 not in store.trials()["onset"].tolist()
    assert abs(store.epochs()).max() < 1e-5


def test_rows_written_twice_and_markers_are_counted_and_rival_rows_refused(tmp_path):
    rows = pd.DataFrame(EVENTS)
    extra = pd.DataFrame({"onset": [0.1, 1, 50, 101], "trial_type": ["block_start", "S 99", "Sync On", "x"]})
    found = events_of(tmp_path, pd.concat([rows, rows.assign(onset=rows["onset"] + 0.001, sample=1), extra]))
    np.testing.assert_array_equal(found.trials["onset"], EVENTS["onset"])
    markers = {f"marker '{name}'": 1 for name in extra["trial_type"][:3]}
    assert found.ignored == {"written twice": 12, "after the end of the run": 1, **markers}
    with pytest.raises(InputError, match="line 2, 14: different rows share the onset 1"):
        events_of(tmp_path, pd.concat([rows, rows[:1].assign(trial_type="y")]))


def test_a_marker_among_the_names_of_images_is_not_a_missing_image(tmp_path):
    stimuli = pd.DataFrame({"object": ["x", "y"]}, ["x", "y"])
    rows = pd.concat(
        [pd.DataFrame(EVENTS), pd.DataFrame({"onset": [0.1, 0.2], "trial_type": ["start", "255"]})]
    )
    assert events_of(tmp_path, rows, stimuli).trials["stimulus_id"].tolist() == EVENTS["trial_type"]


def test_ready_epochs_take_the_delay_and_trial_types_and_lose_copies_and_joins(study, process, noise):
    (study / "stimuli.tsv").write_text("stimulus_id\tobject\nim1\tann\nim2\tann\n")
    noise[3] = noise[0]
    ready = save_epochs(study, noise, pd.DataFrame({"response_time": np.full(18, 0.5)}))
    ready.set_annotations(mne.Annotations(1.05, 0, "boundary")).save(
        study / "epochs/sub-01-epo.fif", overwrite=True
    )
    store = process({"trigger_delay": 0.018, "trial_types": ["face"]})
    assert store.quality.dropped_trials == {
        "not among trial_types": 6,
        "across a join in the recording": 1,
        "copy of another epoch": 1,
    }
    np.testing.assert_allclose(store.epochs().sel(time=-0.018), noise[store.trials().index, :, 10], rtol=1e-6)
    assert store.trials().iloc[0][["response_time", "stimulus_id", "object"]].tolist() == [
        0.482,
        "im1",
        "ann",
    ]
    assert store.quality.steps[-1] == "shifted by a trigger delay of 18 ms"


def test_things_eeg1_gets_its_onset_unit_image_column_and_features(reference, study):
    source, folder = reference / "data/layouts/ds003825/sub-01/eeg", study / "sub-01/eeg"
    folder.mkdir(parents=True)
    lines = (source / "sub-01_task-rsvp_events.tsv").read_text().splitlines(keepends=True)[:301]
    (folder / "sub-01_task-rsvp_events.tsv").write_text("".join(lines))
    last = int(lines[-1].split()[0])
    mne.io.RawArray(np.ones((1, last + 2000)), mne.create_info(1, 1000, "eeg")).save(
        folder / "sub-01_task-rsvp_eeg.fif"
    )
    with pytest.raises(InputError, match=r"meg\.onset_unit"):
        read_trials(study, "sub-01", MegStudy())
    entry = propose(study, ["sub-01"], MegStudy(), StudyFeatures())
    assert entry.meg == MegStudy(onset_unit="samples", stimulus_column="stim")
    assert "istarget" in entry.decode.features
    assert not {"stim", "object", "eventnumber", "time_stimon"} & set(entry.decode.features)
    first = read_trials(study, "sub-01", entry.meg).iloc[0]
    assert first[["onset", "stimulus_id"]].tolist() == [10.724, "stimuli/carousel/carousel_11s.jpg"]


@pytest.mark.parametrize(
    ("rate", "unit", "samples"),
    [(250, 250, True), (250, 1000, False), (1200, 1200, True), (1200, 1000, False)],
)
def test_milliseconds_are_not_taken_for_samples(tmp_path, rate, unit, samples):
    table = pd.DataFrame({"onset": unit * np.arange(1, 100)}).astype("str")
    assert counts_samples(table, 100 * rate, rate, tmp_path) == samples


def test_the_image_column_of_metadata_is_found_and_joined(study, process, noise):
    (study / "stimuli.tsv").write_text("stimulus_id\tstim_file\tsize\na\ta.jpg\t1\nb\tb.jpg\t2\n")
    save_epochs(
        study, noise, pd.DataFrame({"trial_type": "exp", "Image_Path": ["set/a.jpg", "set/b.jpg"] * 9})
    )
    assert propose(study, ["sub-01"], MegStudy(), StudyFeatures()).meg.stimulus_column == "image_path"
    assert process().features()["size"].tolist() == [1, 2] * 9
    with pytest.raises(InputError, match="has no column 'picture'"):
        process({"stimulus_column": "picture"})


def check(study, subjects=("sub-01",), meg=None, window=(-0.2, 0.9), **decode):
    settings = (PreprocessMeg(stimulus_window=window), StudyFeatures(**decode), DecodeSettings())
    check_recordings("s", study, subjects, MegStudy(**meg or {}), *settings, summarised=True)


def test_a_subject_who_did_another_task_is_left_out_by_add_and_named_by_check(eeg, write_run, study):
    write_run(eeg(20), EVENTS, "task-a_run-1")
    folder = write_run(eeg(20), EVENTS, "task-a_run-2")
    (study / "sub-02/eeg").mkdir(parents=True)
    for ending in ("eeg.fif", "events.tsv"):
        shutil.copy(folder / f"sub-01_task-a_run-1_{ending}", study / f"sub-02/eeg/sub-02_task-b_{ending}")
    entry = propose(study, ["sub-01", "sub-02"], MegStudy(), StudyFeatures())
    assert (entry.meg.task, entry.subjects) == ("a", ["sub-01"])
    assert "sub-02 is left out" in entry.lines[1]
    with pytest.raises(InputError, match=r"tasks differ \(a in sub-01, b in sub-02\)"):
        check(study, ["sub-01", "sub-02"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": ["levelA", "levle"]}, "no subject has a feature 'levle'"),
        ({"features": ["same"]}, "(?s)Nothing in s can be decoded.*the same on every trial"),
        ({"evidence": "levelA", "category": "trial_type"}, r"decode\.evidence should name"),
        ({"meg": {"trial_types": ["x", "y", "z"]}}, "no trial is of the type 'z'"),
        ({"window": (-10, 15)}, "0 trials and 4 channels are left"),
    ],
)
def test_check_shows_what_the_run_would_refuse(eeg, write_run, study, settings, message):
    write_run(eeg(20), EVENTS | {"levelA": EVENTS["trial_type"], "same": 1})
    check(study, features=["levelA"])
    with pytest.raises(InputError, match=message):
        check(study, **settings)


def test_check_shows_epochs_of_unlike_rates(study, noise):
    save_epochs(study, noise)
    save_epochs(study, noise, subject="sub-02", rate=200)
    with pytest.raises(InputError, match="different time samples"):
        check(study, ["sub-01", "sub-02"])


def test_trigger_values_are_classes_where_they_say_more_than_the_type(tmp_path):
    rows = EVENTS | {"value": [11, 12] * 6}
    assert "value" not in events_of(tmp_path, rows).trials
    found = events_of(tmp_path, rows | {"trial_type": "stimulus"}).trials
    assert found["value"].tolist() == ["code 11", "code 12"] * 6
