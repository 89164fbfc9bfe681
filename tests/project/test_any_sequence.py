"""Whatever a lab does, in whatever order, its files stay intact and its results equal a fresh run's."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from brainlayers.project import repository
from brainlayers.project.studies import add_study, remove_study
from tests.helpers import contents
from tests.project.tools import commit_all, dvc, git, rdm_study

STEPS = ["add", "remove", "edit", "repro", "checkout", "push", "pull", "gc", "upgrade"]


class Lab:
    """One study is shared through `dvc add`; the other lies outside the repository, behind a link."""

    def __init__(self, repo, rng):
        self.repo, self.rng = repo, rng
        archive, outside = rdm_study(repo.with_name("archive"), seed=1), repo.with_name("outside")
        outside.mkdir()
        (outside / "rdms").symlink_to(archive / "rdms")
        self.folders = {"shared": rdm_study(repo / "data/raw/shared"), "linked": outside}
        self.files = self.on_disk()
        self.entered = set()
        assert dvc("add", self.folders["shared"])
        assert dvc("remote", "add", "--default", "lab", repo.with_name("remote"))
        for _ in self.folders:
            self.add()
        self.repro()
        self.push()

    def on_disk(self):
        return {name: contents((folder / "rdms").resolve()) for name, folder in self.folders.items()}

    def pick(self, names):
        return str(self.rng.choice(sorted(names)))

    def add(self):
        name = self.pick(self.folders.keys() - self.entered or self.folders)
        add_study(self.repo, name, self.folders[name])
        self.entered.add(name)

    def remove(self):
        if len(self.entered) > 1:
            name = self.pick(self.entered)
            remove_study(self.repo, name)
            self.entered.remove(name)

    def edit(self):
        """In place, and one of two identical files, so that a link between them would show."""
        name, file = self.pick(self.folders), self.pick(["V1.npy", "IT.npy"])
        content = (
            rdm_study(self.repo.with_name("new"), self.rng.integers(2, 999)) / "rdms" / file
        ).read_bytes()
        with (self.folders[name] / "rdms" / file).open("r+b") as opened:
            opened.write(content)
        self.files[name][Path(file)] = content
        if name == "shared":
            assert dvc("add", self.folders[name])

    def repro(self):
        assert dvc("repro")

    # These three report the outputs that have not been made or pushed yet, which is no fault here.
    def checkout(self):
        dvc("checkout")

    def push(self):
        dvc("push")

    def pull(self):
        dvc("pull")

    def gc(self):
        assert dvc("gc", "--workspace", "--force")

    def upgrade(self):
        commit_all()
        assert not repository.upgrade(self.repo).conflicts


@pytest.mark.parametrize("seed", [0, 1])
def test_files_stay_intact_and_results_equal_a_fresh_runs(repo, pristine, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    lab = Lab(repo, rng)
    steps = rng.permutation([*STEPS, "edit", *rng.choice(STEPS, 4)])
    for number, step in enumerate(steps):
        getattr(lab, step)()
        assert lab.on_disk() == lab.files, steps[: number + 1]
    lab.repro()
    assert lab.on_disk() == lab.files
    commit_all()
    assert dvc("push")

    git("clone", "--quiet", repo, clone := repo.with_name("clone"))
    monkeypatch.chdir(clone)
    (clone / ".venv").symlink_to(repo / ".venv")
    assert dvc("pull", "--allow-missing")
    assert contents(clone / "data/raw/shared/rdms") == lab.files["shared"]
    assert dvc("repro")
    assert git("status", "--porcelain") == "", "the clone was out of date"

    monkeypatch.chdir(fresh := shutil.copytree(pristine, repo.with_name("fresh"), symlinks=True))
    for name in lab.entered:
        add_study(fresh, name, lab.folders[name])
    assert dvc("repro")
    assert contents(fresh / "metrics") == contents(repo / "metrics")
    assert {file.stem for file in (repo / "metrics/rsa").iterdir()} == lab.entered
