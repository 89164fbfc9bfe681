"""Every command in docs/workflow.md, run as a lab would on a small simulated study."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.helpers import contents
from tests.project.tools import commit_all, git, rdm_study

PAGE = (Path(__file__).parents[2] / "docs/workflow.md").read_text()
REMOTE, SHARE_RAW = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
(REVIEW,) = re.findall(r"```yaml\n(.*?)\n```\n", PAGE, re.DOTALL)
# The commands in the running text and its table, as the tests below run them.
COMMANDS = {
    "init": "brainlayers init lab && brainlayers init shown --examples",
    "run": "brainlayers check && make && dvc status",
    "experiment": "dvc exp run -S fit_rsa.ridge.folds=10 && dvc metrics diff && brainlayers diff HEAD --fail",
    "presets": "make paper && make try PRESET=shuffled && dvc exp apply shuffled",
    "clone": "make environment && dvc pull && make",
    "tidy": "brainlayers upgrade && brainlayers remove mine && brainlayers repro",
    "free": "dvc gc --workspace --force",
    "review": "git diff",
    "models": "brainlayers add-model small ventral --no-twin && brainlayers stimuli data/raw/mine",
    "quick": "make quick",
}


def shell(script, folder, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    environment = os.environ | identity | {"PATH": path} | variables
    done = subprocess.run(
        ["bash", "-euc", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def ceiling(repo):
    return json.loads((repo / "metrics/rsa/mine.json").read_text())["IT"]["ceiling_lower"]


def test_no_command_of_the_page_is_left_out():
    run = " && ".join([*COMMANDS.values(), *(REMOTE + SHARE_RAW).splitlines()]).split(" && ")
    for command in re.findall(r"`((?:make|dvc|brainlayers|git)(?: [^`]+)?)`", PAGE):
        words = re.sub(r" (\[.*|[A-Z]+\b(?!=)|<.*)", "", command).split()
        assert any(line.split()[: len(words)] == words for line in run), command


@pytest.mark.tutorial
def test_a_lab_runs_shares_reviews_and_tidies_a_study(repo, tmp_path, monkeypatch):
    shell(COMMANDS["init"], tmp_path)
    assert "objects92" in (tmp_path / "shown/params.yaml").read_text()
    monkeypatch.chdir(lab := tmp_path / "lab")
    files = contents(rdm_study(lab / "data/raw/mine"))
    shell(REMOTE.replace("/lab/storage", str(tmp_path)) + SHARE_RAW, lab)
    base, real = git("rev-parse", "HEAD").strip(), ceiling(lab)
    assert "Running stage 'fit_ceilings" not in shell(COMMANDS["run"], lab)

    git("clone", "--quiet", lab, clone := tmp_path / "clone")
    (clone / ".venv").symlink_to(sys.prefix)
    ran = re.findall(r"Running stage '(.*)'", shell(COMMANDS["clone"], clone))
    assert ran == ["prepare_run"]
    assert contents(clone / "data/raw/mine") == files

    assert "No conclusion changed" in shell(COMMANDS["experiment"], lab)
    shell("git checkout . && dvc checkout && " + COMMANDS["presets"], lab)
    assert ceiling(lab) < real / 2
    assert "shuffled" in (lab / "data/experiments/shuffled/findings.txt").read_text()
    commit_all()
    assert "IT.ceiling_lower" in pull_request_comment(lab, base, tmp_path)

    (lab / "data/raw/mine/stimuli.tsv").write_text("stimulus_id\n" + "".join(f"s{n}\n" for n in range(8)))
    assert shell(COMMANDS["models"], lab).split()[-1] == "s7"
    (lab / "data/raw/mine/stimuli.tsv").unlink()
    shell("git checkout .", lab)
    shell(f"{COMMANDS['tidy']} && {COMMANDS['free']}", lab)
    assert "-  mine:" in shell(COMMANDS["review"], lab)
    assert not (lab / "metrics/rsa").exists()
    assert contents(lab / "data/raw/mine") == files


def pull_request_comment(lab, base, scratch):
    """The workflow's steps, in a clone without data and an empty environment. `gh` prints the comment."""
    git("clone", "--quiet", lab, runner := scratch / "runner")
    subprocess.run([sys.executable, "-m", "venv", scratch / "bare"], check=True)
    (scratch / "bare/bin/gh").write_text('#!/bin/sh\ncat "$5"\n')
    (scratch / "bare/bin/gh").chmod(0o755)
    steps = [step["run"] for step in YAML().load(REVIEW)["jobs"]["metrics"]["steps"] if "run" in step]
    path = f"{scratch}/bare/bin:{os.defpath}"
    return shell("\n".join(steps), runner, PATH=path, BASE=base, NUMBER="1", PIP_COMPILE="false")


@pytest.mark.pipeline
def test_the_quick_preset_reports_the_real_examples_alone(root):
    output = shell(COMMANDS["quick"], root)
    findings = (root / "data/experiments/quick/findings.txt").read_text()
    assert findings in output
    assert all(study in findings for study in ("objects92", "haxby", "meg_sample"))
    assert "simulated" not in findings


@pytest.mark.tutorial
def test_a_folder_beside_the_repository_is_found_by_a_temporary_experiment(repo, tmp_path):
    rdm_study(tmp_path / "mine")
    shell("brainlayers add mine ../mine", repo)
    params = repo / "params.yaml"
    params.write_text(params.read_text().replace(str(tmp_path), ".."))
    commit_all()
    shell("dvc exp run --temp --name beside && dvc exp apply beside", repo)
    assert ceiling(repo) > 0.5
