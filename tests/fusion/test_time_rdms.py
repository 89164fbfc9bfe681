"""Reading time_rdms in the layouts that people save, and refusing those that cannot be understood."""

import h5py
import numpy as np
import pandas as pd
import pytest
from rsatoolbox.rdm import RDMs
from scipy.io import savemat
from scipy.spatial.distance import pdist, squareform

from brainlayers.analyses.fusion.time_rdms import read_time_rdms
from brainlayers.core.errors import InputError

N, TIMES, SUBJECTS = 12, np.array([-0.1, 0.0, 0.08, 0.15]), np.array(["01", "02", "10"])
IDS = np.array([f"img{number:02}" for number in range(N)])
_CODES = np.random.default_rng(0).normal(size=(3, 4, N, 6)) + 2 * np.random.default_rng(1).normal(size=(N, 6))
PAIRS = np.array([[pdist(code, "correlation") for code in own] for own in _CODES])
RDMS = np.array([[squareform(rdm) for rdm in own] for own in PAIRS])
DIAGONAL = np.eye(N, dtype=bool)


@pytest.fixture
def read(tmp_path):
    pd.DataFrame({"stimulus_id": IDS}).to_csv(tmp_path / "stimuli.tsv", sep="\t", index=False)

    def read(rdms=RDMS, suffix="npz", **variables):
        variables = {k: v for k, v in {"rdms": rdms, "times": TIMES, **variables}.items() if v is not None}
        path = tmp_path / f"time_rdms.{suffix}"
        if suffix == "npz":
            np.savez(path, **variables)
        elif suffix == "mat":
            savemat(path, variables)
        else:
            with h5py.File(path, "w") as file:
                file.update({k: v.astype("S") if v.dtype.kind == "U" else v for k, v in variables.items()})
        read_time_rdms(tmp_path)
        return read_time_rdms(tmp_path)

    return read


@pytest.mark.parametrize("suffix", ["npz", "mat", "h5", "hdf5"])
def test_every_axis_is_joined_by_its_labels(read, suffix):
    rows, times, subjects = (np.random.default_rng(2).permutation(n) for n in (N, 4, 3))
    labels = {"stimulus_id": IDS[rows], "times": TIMES[times].astype("f4"), "subject": SUBJECTS[subjects]}
    found, notes = read(RDMS[np.ix_(subjects, times, rows, rows)], suffix, **labels)
    np.testing.assert_allclose(found, RDMS, atol=1e-6)
    assert [list(found[name].values) for name in found.dims] == [*map(list, (SUBJECTS, TIMES, IDS, IDS))]
    assert not notes


@pytest.mark.parametrize(
    "saved",
    [
        RDMS.T,
        RDMS.transpose(2, 3, 0, 1),
        RDMS.swapaxes(0, 1),
        PAIRS,
        PAIRS.T,
        np.where(DIAGONAL, np.nan, RDMS),
        np.where(np.tri(N, k=-1), RDMS, np.nan),
    ],
    ids=["MATLAB", "times last", "times first", "condensed", "condensed MATLAB", "NaN diagonal", "triangle"],
)
def test_other_layouts_give_the_same_rdms(read, saved):
    np.testing.assert_allclose(read(saved, "mat")[0], RDMS, atol=1e-6)


@pytest.mark.parametrize("saved", [RDMS[:1], RDMS[0], RDMS[0].T, PAIRS[0]])
def test_one_subjects_times_are_never_subjects(read, saved):
    np.testing.assert_allclose(read(saved)[0], RDMS[:1], atol=1e-6)


def test_one_time_is_enough(read):
    np.testing.assert_allclose(read(RDMS[:, 2:3], "mat", times=0.08)[0], RDMS[:, 2:3], atol=1e-6)


def test_with_as_many_subjects_as_times_only_the_documented_order_is_read(read):
    np.testing.assert_allclose(read(RDMS[:, 1:], times=TIMES[1:])[0], RDMS[:, 1:], atol=1e-6)
    with pytest.raises(InputError, match="could lie on two of its axes"):
        read(RDMS[:, 1:].T, times=TIMES[1:])


@pytest.mark.parametrize(("scale", "diagonal"), [(1, np.nan), (1, 0), (1, 0.5), (100, 50), (100, np.nan)])
def test_decoding_accuracies_are_dissimilarities(read, scale, diagonal):
    accuracies = scale * (0.45 + RDMS / 4)
    found, _ = read(np.where(DIAGONAL, diagonal, accuracies))
    np.testing.assert_allclose(found, np.where(DIAGONAL, 0, accuracies), rtol=1e-6)


@pytest.mark.parametrize(("diagonal", "measure"), [(1, None), (np.nan, "similarities")])
def test_correlations_are_turned_over(read, diagonal, measure):
    found, notes = read(np.where(DIAGONAL, diagonal, 1 - RDMS), measure=measure)
    assert np.corrcoef(found.values[..., ~DIAGONAL].ravel(), RDMS[..., ~DIAGONAL].ravel())[0, 1] > 0.9999
    assert "similarities" in notes[0]


def test_sessions_are_averaged_and_gaps_are_named(read):
    saved = RDMS.copy()
    saved[2, 0], saved[2, :, 0, 1], saved[2, :, 1, 0] = np.nan, np.nan, np.nan
    found, notes = read(saved, subject=np.array(["a", "a", "b"]))
    np.testing.assert_allclose(found, [RDMS[:2, 1:].mean(axis=0), saved[2, 1:]], atol=1e-6)
    assert all(text in note for text, note in zip(("averaged", "-0.1", "3 dissim"), notes, strict=True))


@pytest.mark.usefixtures("read")
def test_rsatoolboxs_list_of_subjects_and_times_is_read(tmp_path):
    each = {"subj": list(SUBJECTS.repeat(4)), "time": list(np.tile(TIMES, 3))}
    rdms = RDMs(PAIRS.reshape(12, -1), rdm_descriptors=each, pattern_descriptors={"stimulus_id": list(IDS)})
    rdms.reorder(np.arange(N)[::-1])
    rdms.save(str(tmp_path / "time_rdms.h5"), "hdf5")
    np.testing.assert_allclose(read_time_rdms(tmp_path)[0], RDMS, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": None}, "has no `times`"),
        ({"times": 1000 * TIMES}, "from -100 to 150, which looks like milliseconds"),
        ({"times": np.arange(4)}, "numbers of samples"),
        ({"times": np.array(["a", "b", "c", "d"])}, "should hold numbers"),
        ({"times": TIMES[[0, 1, 2, 2]]}, "0.08 more than once"),
        ({"times": TIMES[:2]}, r"shape \(3, 4, 12, 12\).*\(subjects, 2, 12, 12\)"),
        ({"rdms": RDMS[..., 1:, 1:]}, r"shape \(3, 4, 11, 11\)"),
        ({"rdms": RDMS + np.tri(N, k=-1)}, "(?s)time 1 of 4.*not symmetric"),
        ({"rdms": np.where(DIAGONAL, np.nan, 1 - RDMS)}, "pattern of similarities.*`measure`"),
        ({"rdms": np.where(DIAGONAL, 100, 45 + 25 * RDMS)}, "set the diagonal to NaN"),
        ({"rdms": 0 * RDMS}, "RDMs that vary"),
        ({"rdms": RDMS[..., :5, :5], "stimulus_id": IDS[:5]}, "at least 8 objects.*up to 5"),
        ({"stimulus_id": np.char.add(IDS, "x")}, "img00x"),
        ({"subject": SUBJECTS[:2]}, "2 subjects for 3"),
    ],
)
def test_what_cannot_be_understood_is_refused(read, changes, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(**changes)
    assert "time_rdms.npz" in str(refusal.value)


def test_two_files_are_refused(read):
    read()
    with pytest.raises(InputError, match=r"but has time_rdms\.mat, time_rdms\.npz"):
        read(suffix="mat")
