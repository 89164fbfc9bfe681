import pickle

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from scipy.spatial.distance import pdist, squareform

from brainlayers.core.errors import InputError
from brainlayers.study.files.parts import Part
from brainlayers.study.given.files import read_given
from brainlayers.study.given.importing import import_responses
from brainlayers.study.response_store import ResponseStore
from brainlayers.study.watching.index import write_index

IDS = ["img10", "img2", "007", "NA", "1e3", "img1", "img3"]
POINTS = np.random.default_rng(0).normal(size=(3, len(IDS), 12))
CONDENSED = np.array([pdist(subject, "correlation") for subject in POINTS])
RDMS = np.array([squareform(row) for row in CONDENSED])
REPEATS = np.random.default_rng(1).normal(size=(len(IDS), 5, 4))


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "study"
    for name in ("rdms", "responses/sub-02"):
        (folder / name).mkdir(parents=True)
    (folder / "stimuli.tsv").write_text("\n".join(["stimulus_id", *IDS]))
    return folder


def imported(folder):
    out = folder.parent / "responses.zarr"
    import_responses(Part(folder / "given.json", "study", folder), out)
    return ResponseStore(out)


def rdms_of(store, roi="IT"):
    return store.rdms(roi).sel(stimulus=IDS, other_stimulus=IDS).values


def save_matlab_73(path, values, labels=()):
    """As MATLAB writes it: HDF5 after a 512-byte header, axes reversed, and cells as references."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("anything", data=values.T).attrs["MATLAB_class"] = np.bytes_("double")
        cells = []
        for number, label in enumerate(labels):
            text = file.create_dataset(f"#refs#/{number}", data=np.uint16([[ord(c)] for c in label]))
            text.attrs["MATLAB_class"] = np.bytes_("char")
            cells.append(text.ref)
        if cells:
            file.create_dataset("names", data=[cells], dtype=h5py.ref_dtype)
            file["names"].attrs["MATLAB_class"] = np.bytes_("cell")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "IT.npy": np.save,
    "IT.npz": lambda path, values: np.savez(path, Net_RDM=values),
    "IT.mat": lambda path, values: savemat(path, {"IT_RDMs": values, "EVC_RDMs": 2 * values}),
    "IT.MAT": save_matlab_73,
}
LAYOUTS = {
    "square": RDMS,
    "matlab order": RDMS.transpose(1, 2, 0),
    "condensed": CONDENSED,
    "condensed in columns": CONDENSED.T,
    "upper triangle": np.triu(RDMS),
    "lower triangle with NaN": np.where(np.tri(len(IDS), k=-1), RDMS, np.nan),
    "correlations": 1 - RDMS,
    "ratings": 7 - RDMS,
    "rounded": (RDMS + 1e-7 * np.triu(RDMS)).astype("float32"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_unambiguous_layout_gives_the_same_rdms(study, layout):
    np.save(study / "rdms/IT.npy", LAYOUTS[layout])
    store = imported(study)
    assert_allclose(rdms_of(store), RDMS, atol=1e-6)
    assert any("similarities" in note for note in store.attrs["notes"]) == (
        layout in ("correlations", "ratings")
    )


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("values", "count"), [(LAYOUTS["matlab order"], 3), (RDMS[0], 1), (CONDENSED[0], 1)])
def test_every_format_is_read(study, name, values, count):
    WRITERS[name](study / "rdms" / name, values)
    assert_allclose(read_given(study).rdms["IT"].values, RDMS[:count])


def test_as_many_subjects_as_stimuli_are_told_apart_by_symmetry(study):
    stack = RDMS[np.arange(len(IDS)) % 3]
    np.save(study / "rdms/IT.npy", stack.transpose(1, 2, 0))
    assert_allclose(read_given(study).rdms["IT"].values, stack)


def test_cross_validated_distances_may_be_negative(study):
    np.save(study / "rdms/IT.npy", CONDENSED - 1.2)
    assert_allclose(read_given(study).rdms["IT"].values[0], squareform(CONDENSED[0] - 1.2))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (RDMS + 0.1 * np.triu(RDMS), r"not symmetric: in RDM \d, cells \(\d, \d\)"),
        (RDMS[:, :6, :6], r"shape \(3, 6, 6\).*\(subjects, 7, 7\).*\(subjects, 21\)"),
        (np.stack([RDMS, RDMS]), r"shape \(2, 3, 7, 7\)"),
        (POINTS @ POINTS.swapaxes(1, 2), "seems to hold similarities"),
        (CONDENSED[np.arange(21) % 3], "two ways"),
        (np.where(RDMS == 0, np.inf, RDMS), "infinite"),
        (RDMS.astype(str), "real numbers"),
        (np.zeros((0, 7, 7)), r"shape \(0, 7, 7\)"),
    ],
)
def test_doubtful_rdms_are_refused_by_name(study, values, message):
    np.save(study / "rdms/IT.npy", values)
    with pytest.raises(InputError, match=rf"IT\.npy.*{message}"):
        read_given(study)


@pytest.mark.parametrize("name", ["IT.npz", "IT.mat", "IT.MAT"])
def test_labelled_rows_are_joined_by_id(study, name):
    backwards, labels, path = RDMS[:, ::-1, ::-1], IDS[::-1], study / "rdms" / name
    if name == "IT.npz":
        np.savez(path, rdms=backwards, stimulus_id=labels)
    elif name == "IT.mat":
        savemat(path, {"rdms": backwards, "names": np.array(labels, dtype=object)})
    else:
        save_matlab_73(path, backwards, labels)
    assert_allclose(rdms_of(imported(study)), RDMS)


def test_rsatoolbox_files_bring_their_stimuli_and_subjects(study):
    from rsatoolbox.rdm import RDMs

    def save(labels):
        patterns = {"kind": list("aabbaab"), "conds": labels}
        rdms = RDMs(
            CONDENSED.copy(), pattern_descriptors=patterns, rdm_descriptors={"subj": ["02", "09", "02"]}
        )
        rdms.reorder([3, 1, 6, 0, 2, 5, 4])
        rdms.save(str(study / "rdms/IT.h5"), file_type="hdf5", overwrite=True)

    save(IDS)
    store = imported(study)
    assert list(store.rdms("IT")["subject"].values) == ["02", "09"]
    assert_allclose(rdms_of(store), [(RDMS[0] + RDMS[2]) / 2, RDMS[1]])
    save(["cat", *IDS[1:]])
    with pytest.raises(InputError, match=r"labels its rows cat, which stimuli\.tsv lacks"):
        read_given(study)


def test_nan_cells_stay_and_empty_rdms_go(study):
    rdms = RDMS.copy()
    rdms[0, 1, 2] = rdms[0, 2, 1] = np.nan
    rdms[1] = 1 - np.eye(len(IDS))
    np.save(study / "rdms/IT.npy", rdms)
    np.save(study / "rdms/V1.npy", np.full_like(RDMS, np.nan))
    store = imported(study)
    assert store.rois == ["IT"]
    assert_allclose(rdms_of(store), rdms[[0, 2]])
    notes = " ".join(store.attrs["notes"])
    assert all(
        text in notes for text in ("IT of sub-02 is left out", "V1 of", "IT: 1 dissimilarities are NaN")
    )


def test_repeats_are_averaged_and_split_into_independent_halves(study):
    values = REPEATS.copy()
    values[0, :, 1] = values[1, :, 1:] = values[2, 3, 0] = np.nan
    np.save(study / "responses/sub-02/V1.npy", values)
    data = imported(study).patterns("V1")["sub-02"].sel(stimulus=IDS)
    assert_allclose(data["responses"], np.nanmean(values, axis=2))
    assert_array_equal(data["repeats"], values.transpose(2, 0, 1))
    assert_allclose(data["halves"][:, 0], [values[0][:, [0, 3]].mean(axis=1), values[0, :, 2]])
    assert np.isnan(data["halves"][1, 1]).all()


def test_constant_and_nan_units_and_empty_rois_are_dropped_and_named(study):
    values = REPEATS[..., 0].copy()
    values[:, 1], values[4, 3], values[0] = 5, np.nan, np.nan
    np.save(study / "responses/sub-02/V1.npy", values)
    np.save(study / "responses/sub-02/V2.npy", values[:, :0])
    store = imported(study)
    data = store.patterns("V1")["sub-02"]
    assert store.rois == ["V1"]
    assert list(data) == ["responses"]
    assert_array_equal(data["responses"].sel(stimulus=IDS[1:]), values[1:, [0, 2, 4]])
    notes = " ".join(store.attrs["notes"])
    assert all(text in notes for text in ("(img10)", "2 of 5 units", "unit 1, 3", "V2 of sub-02 is left out"))


def test_a_study_with_nothing_usable_leaves_no_store(study):
    np.save(study / "responses/sub-02/V1.npy", np.zeros((len(IDS), 4)))
    with pytest.raises(InputError, match="no ROI with usable data"):
        imported(study)
    assert not (study.parent / "responses.zarr").exists()


def test_without_a_stimulus_table_rows_are_numbered(study):
    (study / "stimuli.tsv").unlink()
    np.save(study / "rdms/IT.npy", CONDENSED[:2])
    np.save(study / "responses/sub-02/V1.npy", REPEATS)
    store = imported(study)
    assert_allclose(store.rdms("IT"), RDMS[:2])
    assert list(store.patterns("V1")["sub-02"]["stimulus"].values) == list("1234567")


def test_all_problems_are_listed_at_once(study):
    (study / "responses/alice").mkdir()
    np.save(study / "responses/alice/V1.npy", REPEATS)
    np.save(study / "responses/sub-02/V2.npy", REPEATS[..., 0].T)
    np.save(study / "responses/sub-02/IT.npy", REPEATS)
    np.save(study / "rdms/IT.npy", RDMS)
    np.savez(study / "rdms/IT.npz", RDMS)
    np.savez(study / "rdms/LOC.npz", first=RDMS, second=RDMS)
    (study / "rdms/V3.mat").write_text("not a MATLAB file")
    with pytest.raises(InputError) as caught:
        read_given(study)
    expected = ["second file", "first (3, 7, 7)", "V3.mat cannot be read", "sub-<id>", "(5, 7)", "both under"]
    assert all(text in problem for text, problem in zip(expected, caught.value.problems, strict=True))


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickles_are_never_run(study, tmp_path):
    wire = np.array([Tripwire(tmp_path / "ran")], dtype=object)
    np.save(study / "rdms/A.npy", wire)
    np.savez(study / "rdms/B.npz", rdms=RDMS, labels=wire)
    np.save(study / "responses/sub-02/C.npy", wire)
    for name in ("D.npy", "E.npz", "F.mat", "G.h5"):
        (study / "rdms" / name).write_bytes(pickle.dumps(wire))
    with pytest.raises(InputError) as caught:
        read_given(study)
    assert sum("never loaded" in problem for problem in caught.value.problems) == 7
    assert not (tmp_path / "ran").exists()


def test_the_stage_imports_real_rdms_unchanged(reference, run_stage, tmp_path):
    folder = reference / "data/cichy92"
    write_index("cichy92", folder, tmp_path / "index")
    done = run_stage("import_responses", "--given", "index/given.json", "--out", "out.zarr")
    assert done.returncode == 0, done.stderr
    store = ResponseStore(tmp_path / "out.zarr")
    assert (store.study, store.rois) == ("cichy92", ["EVC", "IT"])
    assert_allclose(store.rdms("IT"), np.load(folder / "rdms/IT.npz")["Net_RDM"])
