"""Which files are read, and what `check` says of them."""

import gzip
import json
import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from brainlayers.core.errors import InputError
from brainlayers.fmri.entry import suggest
from brainlayers.fmri.preprocess.confounds import read_confounds
from brainlayers.study.listing.layout import files_read

RUN = "task-main_run-1"
MNI = "MNI152NLin2009cAsym_res-2"


def unfetch(paths):
    for path in list(paths):
        path.unlink()
        path.symlink_to("../.git/annex/absent")


def add_physio(lab, columns=("cardiac",)):
    pulse = np.sin(2 * np.pi * 1.1 * np.arange(6100) / 50)
    np.savetxt(lab.path(RUN, "physio.tsv.gz"), pulse)
    sidecar = {"Columns": columns, "SamplingFrequency": 50, "StartTime": 0}
    (lab.folder / "physio.json").write_text(json.dumps(sidecar))


@pytest.mark.parametrize("source", ["raw", "fmriprep"])
def test_every_file_that_is_opened_is_watched(lab, source):
    lab.add_runs(2)
    add_physio(lab)
    lab.as_fmriprep(folder="derivatives/fmriprep-23.2.0", keep_raw=True)
    lab.add_mask("atlas", lab.active)
    lab.path(RUN, "events.tsv").rename(lab.folder / "events.tsv")
    texts = {
        "rois/atlas.tsv": "index\tname\n1\tV1\n",
        "stimuli.tsv": "stimulus_id\na\nb\nc\nd\n",
        "bold.json": "{}",
    }
    for name, text in texts.items():
        (lab.folder / name).write_text(text)
    watched = files_read(lab.folder)

    opened = set()
    listening = [str(lab.folder)]

    def listen(event, arguments):
        if listening and event == "open" and str(arguments[0]).startswith(listening[0]):
            opened.add(Path(arguments[0]).relative_to(lab.folder))

    # A hook cannot be removed, so it is silenced.
    sys.addaudithook(listen)
    try:
        bold = lab.preprocess({"source": source})
        by_bold = opened.copy()
        opened.clear()
        lab.define_rois()
    finally:
        listening.clear()
    assert {Path("events.tsv"), Path("bold.json")} <= by_bold <= set(watched["sub-01/bold"])
    assert opened == set(watched["sub-01/rois"])
    if source == "raw":
        assert bold.table("runs")["heart_rate"][0] == pytest.approx(66, abs=0.5)


@pytest.mark.parametrize(
    "folder", ["derivatives/fmriprep-23.2.0", "derivatives/fMRIPrep_20/fmriprep", "derivatives", "."]
)
def test_fmripreps_output_is_used_wherever_it_lies(lab, folder):
    lab.add_runs(2)
    func = lab.as_fmriprep(folder=folder, keep_raw=True)
    lab.add_run("task-main_run-3")
    runs = lab.describe()
    assert [(run.file.path.parent, run.file.preprocessed) for run in runs] == [(func, True)] * 2
    assert runs[0].notes[-1].endswith("were left out: sub-01_task-main_run-3.")
    assert [run.file.space for run in lab.describe(source="raw")] == ["native"] * 3


def test_one_of_several_fmriprep_folders_must_be_named(lab):
    lab.add_runs(1)
    old, _ = (lab.as_fmriprep(folder=f"derivatives/fmriprep-{number}", keep_raw=True) for number in (20, 23))
    with pytest.raises(InputError, match=r"fmriprep-20, derivatives/fmriprep-23.*`bold\.fmriprep`"):
        lab.check()
    assert lab.describe(fmriprep="derivatives/fmriprep-20")[0].file.path.parent == old


def test_the_names_and_confounds_of_an_old_fmriprep_are_read(lab, reference):
    (table,) = (reference / "data/layouts/ds001499").rglob("*_confounds.tsv")
    confounds = read_confounds(table, ("trans_[xyz]", "rot_[xyz]", "white_matter", "a_comp_cor_0[01]"), 194)
    assert confounds.regressors.shape == (194, 10)
    lab.add_runs(1)
    func = lab.as_fmriprep()
    for new, old in {
        "space-T1w_desc-preproc_bold.nii": "bold_space-T1w_preproc.nii",
        "space-T1w_desc-brain_mask.nii": "bold_space-T1w_brainmask.nii",
        "desc-confounds_timeseries.tsv": "bold_confounds.tsv",
    }.items():
        (func / f"sub-01_{RUN}_{new}").rename(func / f"sub-01_{RUN}_{old}")
    bold = lab.preprocess()
    assert (bold.attrs["source"], bold.grid.mask.sum()) == ("fmriprep", lab.active.sum())


def test_a_clone_runs_with_only_the_needed_files_fetched(lab):
    lab.add_runs(2)
    lab.add_run("task-other")
    func = lab.as_fmriprep(spaces=("T1w", MNI), keep_raw=True)
    unfetch({*lab.folder.glob("sub-01/func/*.nii"), *lab.folder.rglob("*task-other*"), *func.glob("*T1w*")})
    entry = suggest(lab.folder)
    assert (entry.bold["task"], entry.bold["space"]) == ("main", MNI)
    lab.check(entry.bold)
    assert lab.error(lab.analyse(entry.bold)) < 0.1
    for pattern in ("*run-1*MNI*_mask.nii", "*run-2*.tsv", "*run-2*MNI*.json", "*run-2*MNI*_bold.nii"):
        unfetch(needed := list(func.glob(pattern)))
        with pytest.raises(InputError, match=f"{needed[0].name} is needed.*datalad get"):
            lab.check(entry.bold)


def test_subjects_who_did_another_task_are_left_out_and_never_pooled(lab):
    lab.add_runs(3)
    other = lab.folder / "sub-a+b/func"
    other.mkdir(parents=True)
    for path in lab.folder.glob("sub-01/func/*run-[12]*"):
        shutil.copy(path, other / path.name.replace("01", "a+b").replace("main", "pilot"))
    entry = suggest(lab.folder)
    assert entry.subjects == ["sub-01"]
    assert "sub-a+b is left out: no run of task 'main', only of pilot." in entry.lines
    assert suggest(lab.folder, {"task": "pilot"}).subjects == ["sub-a+b"]
    lab.check({"task": "pilot"}, subjects=["sub-a+b"])
    with pytest.raises(InputError, match="differ in their task"):
        lab.check(subjects=["sub-01", "sub-a+b"])


FSL = ((91, 109, 91), nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72]))
OTHER = ((20, 20, 20), np.diag([2.0, 2, 2, 1]))


@pytest.mark.parametrize(
    ("runs", "name", "grid", "code", "accepted"),
    [
        ("T1w", "FFA", OTHER, 4, False),
        ("T1w", "FFA", FSL, 2, False),
        ("T1w", "FFA_space-MNI", OTHER, 2, False),
        ("T1w", "FFA", OTHER, 1, True),
        (MNI, "FFA", OTHER, 1, False),
        (MNI, "FFA", OTHER, 2, False),
        (MNI, "space-MNI152NLin6Asym_FFA", FSL, 4, False),
        (MNI, "FFA", OTHER, 4, True),
        (MNI, "FFA", FSL, 2, True),
        (None, "FFA", OTHER, 4, False),
    ],
)
def test_a_mask_from_another_space_is_refused(lab, runs, name, grid, code, accepted):
    lab.add_runs(2)
    if runs:
        lab.as_fmriprep(spaces=[runs])
    lab.add_mask(name, np.ones(grid[0]), grid[1], code)
    if not accepted:
        with pytest.raises(InputError, match=rf"{name}\.nii\.gz .* `rois\.space`"):
            lab.check()
    lab.check(rois={"space": None if accepted else runs or "native"})


def test_the_stage_refuses_a_template_mask_too(lab):
    lab.add_runs(1)
    lab.as_fmriprep()
    lab.add_mask("FFA", np.ones(OTHER[0]), OTHER[1], 4)
    lab.preprocess()
    with pytest.raises(InputError, match="is in a template's space, and the runs' space is T1w"):
        lab.define_rois()


def cut_short(lab, packed=False):
    path = lab.path(RUN, "bold.nii")
    data = path.read_bytes()
    path.unlink()
    lab.path(RUN, "bold.nii" + ".gz" * packed).write_bytes((gzip.compress(data) if packed else data)[:-5000])


def only_wedges(lab):
    lab.add_run("task-wedge")
    lab.path("task-wedge", "events.tsv").write_text("onset\tduration\tkind\tperiod\n0\t120\tclockwise\t24\n")


FAULTS = {
    "holds .* of .* bytes": cut_short,
    "ended before": lambda lab: cut_short(lab, packed=True),
    "same data": lambda lab: shutil.copy(lab.path(RUN, "bold.nii"), lab.path("task-main_run-2", "bold.nii")),
    "mean removed": lambda lab: lab.add_run(RUN, signal=-100),
    "2 gzipped": lambda lab: add_physio(lab, ["cardiac", "trigger"]),
    "every mask is empty": lambda lab: lab.add_mask("V1", 0 * lab.active),
    "rois/sub-1/V1.nii.gz would not be read": lambda lab: lab.add_mask("../sub-1/V1", lab.active),
    "needs ring runs": only_wedges,
}


@pytest.mark.parametrize("cause", FAULTS)
def test_check_shows_what_would_fail_later(lab, cause):
    lab.add_runs(2)
    lab.check(max_eccentricity=5)
    FAULTS[cause](lab)
    with pytest.raises(InputError, match=cause):
        lab.check(suggest(lab.folder).bold, max_eccentricity=5)
