"""Which stages of the true dvc.yaml run again after an edit.

The stages that watch inputs, and `preprocess_meg`, run in earnest. Any other only writes new random outputs,
so a needless run also sets off all that follows it.
"""

import gc
import hashlib
import runpy
import shlex
import shutil
import subprocess
import uuid
from pathlib import Path

import dvc.stage.run as dvc_run
import mne
import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from brainlayers.meg.epoch_store import EpochStore
from brainlayers.project import params_file
from tests.project.tools import dvc

LIBRARY = Path("shared/brainlayers")
INDEX = Path("data/derived/index_study")
IDS = ["a", "b", "c", "d"]
COSTLY = {
    "train_cnn@tiny",
    "extract_layers@mine-tiny",
    "extract_trials@mine-tiny",
    "extract_controls@mine",
    "track_checkpoints@mine-tiny",
    "preprocess_fmri@mine-sub-01",
    "preprocess_meg@mine-sub-01",
}


def write(path, text="1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_subject(params, study, subject):
    folder = Path(params["studies"][study]["folder"])
    write(folder / f"{subject}/func/{subject}_task-a_bold.nii")
    (folder / "epochs").mkdir(exist_ok=True)
    data, trials = np.random.default_rng(0).normal(size=(4, 2, 5)), pd.DataFrame({"stimulus_id": IDS})
    epochs = mne.EpochsArray(data, mne.create_info(2, 100.0, "eeg"), metadata=trials, verbose="error")
    epochs.save(folder / f"epochs/{subject}-epo.fif", verbose="error")
    for kind in ("bold", "meg"):
        params["run"][kind][f"{study}-{subject}"] = {"study": study, "subject": subject}


class Lab:
    """A study repository, which is the working directory, with the studies `mine` and `other`."""

    def __init__(self):
        self.params = params = params_file.load(Path("params.yaml"))
        for image in ("cat/1.png", "cat/2.png", "dog/1.png", "dog/2.png"):
            write(Path("../training", image))
        params["train_cnn"] = {"tiny": {"images": "../training"}}
        for study in ("mine", "other"):
            params["studies"][study] = {
                "folder": f"../{study}",
                "bold": {},
                "rois": {},
                "meg": {},
                "decode": {},
            }
            add_subject(params, study, "sub-01")
        for name in IDS:
            write(self.folder / f"{name}.png", name)
        self.table = pd.DataFrame({"stimulus_id": IDS, "stim_file": [f"{name}.png" for name in IDS]})
        self.table["animate"] = [1, 1, 0, 0]
        params["run"].update({key: ["mine", "other"] for key in ("fmri", "decoding")})
        params["run"].update({key: ["mine"] for key in ("layers", "rsa", "sensors", "fusion")})
        params["run"].update({key: ["tiny"] for key in ("rsa_models", "sensor_models")})
        params["run"]["checkpoints"] = {"mine-tiny": {"study": "mine", "model": "tiny"}}

    @property
    def folder(self):
        return Path(self.params["studies"]["mine"]["folder"])

    def repro(self):
        """Save the table and the parameters. Returns the stages that run, but for those that always do."""
        self.table.to_csv(self.folder / "stimuli.tsv", sep="\t", index=False)
        params_file.save(self.params, Path("params.yaml"))
        self.ran = set()
        assert dvc("repro", "--quiet")
        return self.ran

    def run_stage(self, stage, **_):
        if not stage.always_changed:
            self.ran.add(stage.name)
        if stage.always_changed or stage.name.startswith(("index_study", "preprocess_meg", "watch_")):
            *before, command = stage.cmd if isinstance(stage.cmd, list) else [stage.cmd]
            for line in before:
                subprocess.run(line, shell=True, check=True)
            _, script, *arguments = shlex.split(command)
            app, thresholds = typer.Typer(), gc.get_threshold()
            app.command()(runpy.run_path(script)["main"])
            gc.set_threshold(*thresholds)  # Importing a script pauses the collector.
            assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        else:
            for out in (Path(out.fs_path) for out in stage.outs):
                write(out if out.suffix == ".json" else out / "stub", f'"{uuid.uuid4()}"')

    def features(self):
        return EpochStore(Path("data/derived/preprocess_meg/mine/sub-01.zarr")).features()


@pytest.fixture(scope="module")
def lab(pristine, tmp_path_factory):
    """Up to date. Each test leaves it so, and makes an edit that no other has made."""
    repo = shutil.copytree(pristine, tmp_path_factory.mktemp("lab") / "repo", symlinks=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(repo)
        lab = Lab()
        patch.setattr(dvc_run, "cmd_run", lab.run_stage)
        assert lab.repro() > COSTLY
        yield lab


def edit(module):
    with (LIBRARY / module).open("a") as file:
        file.write("# Edited.\n")


def test_a_release_or_an_edit_to_the_workers_or_the_report_reruns_only_the_report(lab):
    write(LIBRARY / "version.py", '__version__ = "99.0.0"\n')
    edit("runtime/parallel.py")
    edit("report/page/chapters.py")
    assert lab.repro() == {"report"}


def test_an_edit_to_the_page_s_template_reruns_the_report(lab):
    edit("report/page/page.html")
    assert lab.repro() == {"report"}


def test_an_edit_to_a_training_image_trains_again(lab):
    write(Path("../training/cat/1.png"), "2")
    assert "train_cnn@tiny" in lab.repro()


def test_an_edit_to_a_stage_s_own_code_reruns_it(lab):
    edit("networks/training/loop.py")
    assert lab.repro() & COSTLY == {name for name in COSTLY if "tiny" in name}


def test_a_moved_study_reruns_only_the_report_which_shows_its_images(lab):
    lab.folder.rename("../moved")
    lab.params["studies"]["mine"]["folder"] = "../moved"
    assert lab.repro() == {"index_study", "report"}


def test_an_edit_that_is_taken_back_is_noticed_both_times(lab):
    for text in ("other", "a"):
        write(lab.folder / "a.png", text)
        assert {"index_study"} <= lab.repro()
        assert hashlib.sha256(text.encode()).hexdigest() in (INDEX / "mine/images.json").read_text()
    assert lab.repro() == set()


def test_an_outdated_index_that_was_committed_is_still_made_again(lab):
    write(lab.folder / "b.png", "other")
    assert dvc("repro", "--quiet", "prepare_run")
    assert dvc("commit", "--force", "index_study")
    assert {"index_study", "extract_layers@mine-tiny"} <= lab.repro()


def test_a_new_column_reaches_only_the_stages_that_decode_it(lab):
    lab.table["size"] = [1, 2, 3, 4]
    ran = lab.repro()
    assert {name.partition("@")[0] for name in ran} == {
        *("decode_meg", "summarise_decoding", "project_sensors"),
        *("index_study", "report"),
    }
    assert lab.features()["size"].tolist() == [1, 2, 3, 4]


def test_an_edit_to_animate_reruns_the_controls(lab):
    lab.table["animate"] = [1, 0, 1, 0]
    assert lab.repro() & COSTLY == {"extract_controls@mine"}
    assert lab.features()["animate"].tolist() == [1, 0, 1, 0]


def test_swapped_images_rerun_all_that_shows_or_names_them(lab):
    lab.table["stim_file"] = lab.table["stim_file"].to_numpy()[::-1]
    assert lab.repro() & COSTLY == COSTLY - {"train_cnn@tiny"}


def test_a_new_subject_of_another_study_leaves_this_one_alone(lab):
    add_subject(lab.params, "other", "sub-02")
    ran = lab.repro()
    assert {"preprocess_meg@other-sub-02", "summarise_decoding@other", "summarise_fmri@other"} <= ran
    assert [name for name in ran if "mine" in name or "tiny" in name or "sub-01" in name] == []
