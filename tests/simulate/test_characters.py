from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest

from brainlayers.characters.design import FEATURES, feature_codes
from brainlayers.core.store import Store
from brainlayers.examples.characters_sim.settings import SimulateCharacters
from brainlayers.examples.characters_sim.study import write_study
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.study.files.parts import read_part
from brainlayers.study.listing.layout import find_parts
from brainlayers.study.watching.index import write_index

PEAKS_MS = dict(zip(FEATURES, [120, 250, 340, 370, 450, 590, 600], strict=True))
XYZ = ["x_mm", "y_mm", "z_mm"]


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """One subject with and without effects, but with the same noise."""
    folders = [tmp_path_factory.mktemp("simulated") / "study" for _ in range(2)]
    for folder, effect_size in zip(folders, [1.0, 0.0], strict=True):
        write_study("study", SimulateCharacters(n_subjects=1, n_trials=64, effect_size=effect_size), folder)
    return folders


def read_tsv(path):
    return pd.read_csv(path, sep="\t")


def test_it_is_an_ordinary_study_that_is_labelled_and_keeps_its_truth_apart(studies, tmp_path):
    parts = find_parts(studies[0])
    assert {"sub-01/meg", "anatomy", "behaviour"} <= set(parts)
    assert not [file for files in parts.values() for file in files if "truth" in file.parts]
    write_index("study", studies[0], tmp_path / "index")
    assert read_part(tmp_path / "index/sub-01/meg.json").simulated
    assert set(read_tsv(studies[0] / "behaviour.tsv")["experiment"]) == {1, 2, 3}


def test_a_forward_model_does_not_record_where_it_was_made(studies):
    (path,) = studies[0].rglob("*-fwd.fif")
    assert bytes(Path.cwd()) not in path.read_bytes()


def test_the_planted_signal_has_the_stated_peaks_and_sizes(studies):
    run = "sub-01/meg/sub-01_task-characters_run-1_"
    raw, silent = (mne.io.read_raw_fif(folder / f"{run}meg.fif", verbose="error") for folder in studies)
    events = read_tsv(studies[0] / f"{run}events.tsv")
    [delay] = read_tsv(studies[0] / "derivatives/truth/subjects.tsv")["delay"]
    # Whitening by the measured noise, in which the room's field takes up only three directions.
    noise = silent.get_data()
    scale = noise.std(axis=1, keepdims=True)
    signal = np.linalg.solve(np.linalg.cholesky(np.cov(noise / scale)), (raw.get_data() - noise) / scale)
    lags = np.arange(110)
    epochs = signal[:, np.round(events["onset"].to_numpy() * 125).astype(int)[:, None] + lags]
    codes = feature_codes(events)
    design = ((codes - codes.mean()) / codes.std()).fillna(0).to_numpy()
    sizes = np.linalg.norm(np.einsum("fn,snt->fst", np.linalg.pinv(design), epochs), axis=1)
    np.testing.assert_allclose(8 * sizes.argmax(axis=1) - 1000 * delay, list(PEAKS_MS.values()), atol=10)
    np.testing.assert_allclose(sizes.max(axis=1), [1.5, 1, 1, 1, 1, 1, 1], rtol=0.15)


@pytest.fixture
def decoding(root):
    return Store(root / "data/results/characters_sim/decoding.zarr")


@pytest.fixture
def truth(root):
    return root / "data/raw/characters_sim/derivatives/truth"


@pytest.mark.pipeline
def test_the_bad_channels_are_found(root, truth):
    for planted in read_tsv(truth / "subjects.tsv").itertuples():
        store = EpochStore(root / f"data/derived/preprocess_meg/characters_sim/{planted.subject}.zarr")
        assert store.quality.bad_channels == [planted.bad_channel]
        assert store.locks == ["stimulus", "response"]


@pytest.mark.pipeline
@pytest.mark.parametrize("feature", FEATURES)
def test_each_planted_peak_is_recovered_with_a_changing_code(decoding, feature):
    found = decoding.attrs["metrics"][feature]
    assert found["p"] < 0.05
    assert found["peak_ms"] == pytest.approx(PEAKS_MS[feature], abs=40)
    assert found["squareness"] < 1 / 3
    assert decoding.simulated


@pytest.mark.pipeline
def test_the_code_is_linear_and_then_categorical(decoding):
    regression = decoding.read("regression")
    linear, categorical = regression["peak_ms"].sel(term=["linear", "categorical"], bound="value").values
    assert 200 <= linear < 400 < categorical <= 500
    assert regression["p_order"] < 0.05
    assert (regression["p"].min("time") < 0.05).all()


@pytest.mark.pipeline
def test_the_random_label_shows_nothing(root, decoding):
    assert decoding.attrs["metrics"]["random_label"]["p"] > 0.05
    assert (
        Store(root / "data/results/characters_sim/sources.zarr").attrs["metrics"]["random_label"]["p"] > 0.05
    )


@pytest.mark.pipeline
def test_the_planted_dipoles_are_found(root, truth):
    planted = read_tsv(truth / "dipoles.tsv").query("is_peak").set_index("feature")
    found = Store(root / "data/results/characters_sim/sources.zarr").table("summary").set_index("feature")
    found = found.loc[list(FEATURES)]
    # The sources are 9 mm apart.
    assert np.linalg.norm(found[XYZ] - planted.loc[found.index, XYZ], axis=1).max() < 15
    assert (found["p"] < 0.05).all()
