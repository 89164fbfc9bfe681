"""Files whose labels, sign, subjects or runs could be misread. Each is read rightly, or refused."""

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rsatoolbox.rdm import RDMs
from scipy.io import savemat
from scipy.spatial.distance import pdist, squareform

from brainlayers.core.errors import InputError
from brainlayers.study.arrays.similarities import as_dissimilarities
from brainlayers.study.given.importing import usable_stimuli
from tests.responses.test_import import imported, save_matlab_73

N = 24
IDS = [str(number) for number in range(101, 101 + N)]
KINDS = list("ba" * (N // 2))
RNG = np.random.default_rng(0)
ORDER = RNG.permutation(N)
POINTS = RNG.normal(size=(N, 5)) @ RNG.normal(size=(5, 40)) + RNG.normal(size=(4, N, 40))
CONDENSED = np.array([pdist(subject, "correlation") for subject in POINTS])
RDMS = np.array([squareform(row) for row in CONDENSED])
MOVED, MOVED_IDS = RDMS[:, ORDER][:, :, ORDER], np.array(IDS)[ORDER]
DIAGONAL = np.eye(N, dtype=bool)


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "study"
    for name in ("rdms", "responses/sub-01"):
        (folder / name).mkdir(parents=True)
    table(folder / "stimuli.tsv", stimulus_id=IDS, category=KINDS)
    return folder


def table(path, **columns):
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False)


def rdms_of(study):
    return imported(study).rdms("IT").values


def refused(study, message):
    with pytest.raises(InputError, match=message):
        usable_stimuli(study)


def save_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data/rdms", data=MOVED).attrs["rows"] = list(map(str, MOVED_IDS))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("IT.npz", lambda path: np.savez(path, rdms=MOVED, images=MOVED_IDS.astype(float))),
        ("IT.mat", lambda path: savemat(path, {"rdms": MOVED, "info": {"labels": MOVED_IDS}})),
        ("IT.hdf5", save_hdf5),
    ],
    ids=["numbers", "in a struct", "in an attribute"],
)
def test_labels_are_used_wherever_they_lie(study, name, save):
    save(study / "rdms" / name)
    assert_allclose(rdms_of(study), RDMS)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"stimulus_id": [*MOVED_IDS[1:], MOVED_IDS[1]]}, "twice"),
        ({"labels": ["header", *MOVED_IDS]}, "25 labels for 24 rows"),
        ({"order": ORDER}, "which stimuli.tsv lacks"),
        ({"category": np.array(KINDS)[ORDER]}, "may have been sorted"),
        ({"region": list("aabb")}, "holds RDMs of a, b"),
        ({"old": IDS, "new": MOVED_IDS}, "different orders"),
    ],
)
def test_labels_that_do_not_settle_the_order_are_refused(study, lists, message):
    np.savez(study / "rdms/IT.npz", rdms=MOVED, **lists)
    refused(study, message)


def test_matlab_strings_are_refused_with_the_remedy(study):
    save_matlab_73(study / "rdms/IT.mat", MOVED)
    with h5py.File(study / "rdms/IT.mat", "a") as file:
        labels = file.create_dataset("info/names", data=np.array([[0xDD000000, 2, 1, 1, 1, 1]], "<u4"))
        labels.attrs.update(MATLAB_class=np.bytes_("string"), MATLAB_object_decode=np.int32(3))
    refused(study, "cellstr")


@pytest.mark.parametrize("move", [lambda r: r.reorder(ORDER), lambda r: r.sort_by(category="alpha")])
def test_rsatoolbox_rdms_that_were_moved_need_their_ids(study, move):
    def save(move, **patterns):
        rdms = RDMs(CONDENSED.copy(), pattern_descriptors={"category": KINDS, **patterns})
        move(rdms)
        rdms.save(str(study / "rdms/IT.hdf5"), overwrite=True)

    save(move, image=IDS)
    assert_allclose(rdms_of(study), RDMS)
    save(lambda rdms: None)
    assert_allclose(rdms_of(study), RDMS)
    save(move)
    refused(study, "Label the rows")


@pytest.mark.parametrize(
    "values",
    [np.where(DIAGONAL, np.nan, 1 - RDMS), np.where(DIAGONAL, 0, 1 - RDMS), 1 - CONDENSED],
    ids=["NaN diagonal", "zero diagonal", "condensed"],
)
def test_correlations_without_their_diagonal_are_refused_until_stated(study, values):
    np.save(study / "rdms/IT.npy", values)
    refused(study, r"pattern of similarities.*rois\.tsv")
    table(study / "rois.tsv", roi=["IT"], values=["similarities"])
    assert_allclose(rdms_of(study), RDMS)
    for name in ("rois.tsv", "rdms/IT.npy"):
        (study / name).unlink()
    np.savez(study / "rdms/IT.npz", rdms=values, measure="similarities")
    assert_allclose(rdms_of(study), RDMS)


def test_one_subjects_similarities_among_distances_are_refused():
    noise = squareform(RNG.random(N * (N - 1) // 2))
    for rdms, message in [
        ([*RDMS[:3], 1 - RDMS[3]], "RDM 4 has the diagonal"),
        ([*RDMS[:3], np.where(DIAGONAL, 0, 5 - RDMS[3])], "RDM 4 has the pattern"),
        ([noise, np.where(DIAGONAL, 0, 1 - noise)], "RDMs 1 and 2 run against"),
    ]:
        with pytest.raises(InputError, match=message):
            as_dissimilarities(np.array(rdms), "IT")


@pytest.mark.parametrize("roi", ["EVC", "IT"])
def test_real_distances_pass_and_their_correlations_do_not(reference, roi):
    for rdm in np.load(reference / f"data/cichy92/rdms/{roi}.npz")["Net_RDM"][:, None]:
        assert_array_equal(as_dissimilarities(rdm, roi)[0], rdm)
        with pytest.raises(InputError, match="pattern of similarities"):
            as_dissimilarities(np.where(np.eye(92), np.nan, 1 - rdm), roi)


@pytest.mark.parametrize(
    ("lists", "n_subjects"),
    [
        ({"session": [1, 2, 3, 4]}, 1),
        ({"time": [0.0, 0.1, 0.2, 0.3]}, 1),
        ({"fold": [1, 2, 1, 2], "run": list("aabb")}, 1),
        ({"Subject_ID": list("aabb"), "session": [1, 2, 1, 2]}, 2),
        ({"session": [1, 2, 1, 2]}, None),
        ({"task": list("abcd")}, None),
    ],
)
@pytest.mark.parametrize("name", ["IT.h5", "IT.npz"])
def test_only_subjects_make_subjects(study, name, lists, n_subjects):
    if name == "IT.npz":
        np.savez(study / "rdms" / name, rdms=RDMS, **lists)
    else:
        RDMs(CONDENSED.copy(), rdm_descriptors=dict(lists)).save(str(study / "rdms" / name))
    if n_subjects is None:
        refused(study, "names no subjects")
        table(study / "rois.tsv", roi=["IT"], rdms_of=["one_subject"])
    assert_allclose(rdms_of(study), RDMS.reshape(n_subjects or 1, -1, N, N).mean(axis=1))


def test_unnamed_subjects_are_shared_only_by_human_rois_of_one_size(study):
    def first_subjects():
        store = imported(study)
        return [store.rdms(roi)["subject"].values[0] for roi in store.rois]

    for roi in ("IT", "V1", "ratings"):
        np.save(study / f"rdms/{roi}.npy", RDMS)
    table(study / "rois.tsv", roi=["ratings"], kind=["Behavior"])
    assert first_subjects() == ["sub-01", "sub-01", "ratings-01"]
    np.save(study / "rdms/V1.npy", RDMS[:3])
    assert first_subjects() == ["IT-01", "V1-01", "ratings-01"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"roi": ["ITC"]}, "no ROI 'ITC'.*Did you mean 'IT'"),
        ({"roi": ["IT"], "kind": ["monkey"]}, "line 2: kind is 'monkey'"),
        ({"roi": ["IT"], "value": ["similarities"]}, "Did you mean 'values'"),
        ({"roi": ["IT"], "values": ["dissimilarities"]}, "stated to hold dissimilarities"),
    ],
)
def test_a_table_of_rois_is_understood_or_refused(study, columns, message):
    np.save(study / "rdms/IT.npy", 1 - RDMS)
    table(study / "rois.tsv", **columns)
    refused(study, message)


@pytest.mark.parametrize(
    "name", ["rdms/V1.csv", "rdms/sub-01/V1.npy", "responses/V1.npy", "responses/sub-01/ses-1/V1.npy"]
)
def test_no_file_is_passed_over_in_silence(study, name):
    np.save(study / "rdms/IT.npy", RDMS)
    (study / "rdms/README.txt").touch()
    assert "README.txt" in imported(study).attrs["notes"][0]
    (study / name).parent.mkdir(exist_ok=True)
    (study / name).touch()
    refused(study, f"{name} would not be read")


def test_run_labels_reach_the_store_and_keep_the_halves_apart(study):
    # Half of the images meet their two runs in the other order, and each run shows an image twice.
    runs = np.array([[0, 0, 1, 1], [1, 1, 0, 0], [2, 2, 3, 3]])[np.arange(N) % 3]
    np.save(study / "responses/sub-01/V1.npy", runs[:, None] * np.array([[1.0], [2.0]]))
    rows = {"stimulus_id": np.repeat(IDS, 4), "repeat": np.tile([1, 2, 3, 4], N), "run": runs.ravel()}
    table(study / "responses/sub-01/runs.tsv", **{name: own[::-1] for name, own in rows.items()})
    data = imported(study).patterns("V1")["sub-01"].isel(unit=0)
    assert_array_equal(data["shown"], [(runs == run).any(axis=1) for run in range(4)])
    for name in ("halves", "repeats"):
        assert [set(own) for own in data[name].values] == [{0, 2}, {1, 3}]
    table(study / "responses/sub-01/runs.tsv", repeat=[1, 2, 3, 4], run=list("abcd"))
    assert_array_equal(imported(study).patterns("V1")["sub-01"]["shown"], np.ones((4, N)))
    table(study / "responses/sub-01/runs.tsv", **{name: own[1:] for name, own in rows.items()})
    refused(study, "no run for 101 in repeat 1")


def test_check_refuses_a_study_with_nothing_usable(study):
    np.save(study / "rdms/IT.npy", np.zeros_like(RDMS))
    refused(study, "no ROI with usable data")
