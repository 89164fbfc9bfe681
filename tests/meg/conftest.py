import mne
import numpy as np
import pandas as pd
import pytest

from brainlayers.meg.epoch_store import EpochStore
from brainlayers.meg.preprocess.subject import preprocess
from brainlayers.meg.recordings.settings import MegStudy, PreprocessMeg
from brainlayers.study.files.parts import Part
from brainlayers.study.watching.index import write_index


@pytest.fixture(autouse=True)
def quiet_mne():
    with mne.use_log_level("error"):
        yield


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study").mkdir()
    return tmp_path / "study"


@pytest.fixture
def write_run(study):
    """write_run(raw, events) adds a BIDS run of sub-01. `events` is the table's text, or its columns."""

    def write(raw, events, name="task-a", kind="eeg"):
        folder = study / "sub-01" / kind
        folder.mkdir(parents=True, exist_ok=True)
        raw.save(folder / f"sub-01_{name}_{kind}.fif", overwrite=True)
        text = events if isinstance(events, str) else pd.DataFrame(events).to_csv(sep="\t", index=False)
        (folder / f"sub-01_{name}_events.tsv").write_text(text, encoding="utf-8", newline="")
        return folder

    return write


@pytest.fixture
def process(study, tmp_path):
    """process(facts, **settings) preprocesses sub-01, and opens the store."""

    def run(facts=None, folder=study, **settings):
        out = tmp_path / "epochs" / "sub-01.zarr"
        write_index("study", folder, tmp_path / "index")
        part = Part(tmp_path / "index/sub-01/meg.json", "study", folder, subject="sub-01")
        preprocess(part, MegStudy(**facts or {}), PreprocessMeg(**settings), out)
        return EpochStore(out)

    return run


@pytest.fixture
def eeg():
    """eeg(seconds) is white noise of 1 µV on four channels, beside an EOG and a trigger channel."""

    def make(seconds=12, rate=250.0, first_samp=0, seed=0):
        info = mne.create_info(["a", "b", "c", "d", "eye", "trig"], rate, ["eeg"] * 4 + ["eog", "stim"])
        data = 1e-6 * np.random.default_rng(seed).standard_normal((6, int(seconds * rate)))
        return mne.io.RawArray(data, info, first_samp)

    return make


@pytest.fixture(scope="session")
def sample_raw(example):
    """The real raw cut, not loaded. Copy it before changing it."""
    path = example("meg_sample") / "sub-01/meg/sub-01_task-audiovisual_meg.fif"
    return mne.io.read_raw_fif(path, verbose="error")
