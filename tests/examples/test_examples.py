import os
import pickle
from io import BytesIO

import mne
import numpy as np
import pytest

from brainlayers.core.errors import InputError
from brainlayers.examples.archives import PYMVPA, fetch
from brainlayers.examples.meg_sample import ArrayUnpickler
from brainlayers.study.layout import find_parts
from brainlayers.study.stimuli import read_stimuli


def test_objects92_has_92_images_and_four_subjects(example):
    assert read_stimuli(example("objects92"))["animate"].astype(int).sum() == 48
    assert np.load(example("objects92") / "rdms/IT.npy").shape == (4, 92, 92)


def test_haxby_is_bids_with_twelve_runs(example):
    assert len(find_parts(example("haxby"))["sub-01/bold"]) == 2 * 12


def test_meg_sample_has_its_epochs_with_real_sensor_positions(example):
    epochs = mne.read_epochs(example("meg_sample") / "epochs/sub-01-epo.fif", verbose="error")
    assert epochs.get_data().shape == (227, 203, 58)
    assert set(epochs["visual/left"].metadata["visual_field"]) == {"left"}
    assert all(0.05 < np.linalg.norm(channel["loc"][:3]) < 0.2 for channel in epochs.info["chs"])


def test_an_archive_with_the_wrong_hash_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAINLAYERS_ARCHIVES", str(tmp_path))
    (tmp_path / PYMVPA.filename).write_bytes(b"something else")
    with pytest.raises(InputError, match=f"should have {PYMVPA.sha256}"):
        fetch(PYMVPA)


def test_the_unpickler_builds_nothing_but_arrays():
    with pytest.raises(pickle.UnpicklingError, match="getcwd"):
        ArrayUnpickler(BytesIO(pickle.dumps(os.getcwd))).load()
