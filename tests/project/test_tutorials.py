"""The manual's commands, run as a lab would: installed outside the checkout, on a study elsewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version

import pytest

pytestmark = pytest.mark.tutorial

IDENTITY = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
BARE = {**os.environ, **IDENTITY, "PATH": os.defpath}


def install(source, venv):
    """An environment with brainlayers from `source`. It borrows the other packages, to save gigabytes."""
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip = [venv / "bin/pip", "--quiet"]
    subprocess.run([*pip, "install", "--no-deps", source, f"dvc=={version('dvc')}"], check=True)
    subprocess.run([*pip, "uninstall", "--yes", "setuptools"], check=True)  # It would hide a newer one.
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([*pip, "check"], check=True)
    return {**BARE, "PATH": f"{venv / 'bin'}:{BARE['PATH']}"}


def shell(script, folder, environment):
    done = subprocess.run(
        ["bash", "-euxc", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def commands(page):
    return "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))


def stages_run(output):
    """Apart from those that look for edits on every run."""
    return re.findall(r"Running stage '(?!prepare_run|index_study|watch_)(.*)'", output)


def test_the_fmri_tutorial_from_a_wheel(root, reference, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "-q", "wheel", "--no-deps", "-w", tmp_path, root], check=True
    )
    environment = install(next(tmp_path.glob("*.whl")), tmp_path / "venv")
    study = {"STUDY": str(reference / "data/cichy92")}
    output = shell(commands(root / "docs/tutorial_fmri.md"), tmp_path, environment | study)

    assert stages_run(output.partition("Reproducing experiment")[2]) == [
        "fit_rsa@objects",
        "report",
    ]
    assert "objects.rsa.IT.weighted" in output
    metrics = json.loads((tmp_path / "where/metrics/rsa/objects.json").read_text())
    assert metrics["EVC"]["ceiling_lower"] == pytest.approx(0.242, abs=0.005)
    early, late = (metrics[roi]["models"]["resnet18"] for roi in ("EVC", "IT"))
    layers = list(early["layers"])
    unweighted = [layer["unweighted"] for layer in early["layers"].values()]
    assert unweighted == pytest.approx([0.122, 0.143, 0.161, 0.142, 0.095], abs=0.02)
    unweighted = [layer["unweighted"] for layer in late["layers"].values()]
    assert unweighted == pytest.approx([0.107, 0.141, 0.158, 0.224, 0.207], abs=0.02)
    assert layers.index(early["best_layer"]) < layers.index(late["best_layer"])
    assert early["layers"][early["best_layer"]]["weighted"] >= 0.24
    assert late["layers"][late["best_layer"]]["weighted"] >= 0.29
    assert not {"maxpool", "layer1"} & set(late["tied_layers"].split(", "))
    models = json.loads((tmp_path / "where/metrics/scorecard.json").read_text())["objects"]["models"]
    assert models["resnet18"]["fit"]["rank"] < models["pixels"]["fit"]["rank"]
    assert models["resnet18"]["area_order"]["low"] > 0
    assert stages_run(shell("make", tmp_path / "where", BARE)) == []

    # The same images with MEG in place of the fMRI.
    timed = shutil.copytree(
        reference / "data/cichy92", tmp_path / "meg", ignore=shutil.ignore_patterns("rdms")
    )
    timed.chmod(0o755)
    shutil.copy(reference / "data/cichy92_meg/time_rdms.npz", timed)
    script = f"""brainlayers remove objects && brainlayers add meg {timed} && brainlayers check
        dvc exp run -S 'run.rsa_models=[resnet18]' -S 'extract_controls.models=[]'"""
    shell(script, tmp_path / "where", environment)
    models = json.loads((tmp_path / "where/metrics/scorecard.json").read_text())["meg"]["models"]
    assert models["resnet18"]["time_order"]["score"] > 0


def test_the_meg_tutorial_from_a_git_url(root, reference, tmp_path):
    environment = install(f"git+{root.as_uri()}", tmp_path / "venv")
    study = tmp_path / "my study"
    (study / "epochs").mkdir(parents=True)
    for file in (reference / "data/pictures_eeg/epochs").iterdir():
        shutil.copyfile(file, study / "epochs" / file.name)
    environment["STUDY"] = str(study)
    output = shell(commands(root / "docs/tutorial_meg.md"), tmp_path, environment)

    repository = tmp_path / "when"
    match = json.loads((repository / "metrics/decoding/pictures.json").read_text())["match"]
    assert match["peak_score"] == pytest.approx(0.77, abs=0.04)
    assert match["p"] < 0.05
    assert re.search(r"match\.p \|.*no longer significant", output)

    (study / "epochs/sub-16-epo.fif").rename(study / "epochs/sub-17-epo.fif")
    shell('brainlayers add pictures "$STUDY"', repository, environment)
    assert stages_run(shell(f"{tmp_path}/venv/bin/dvc repro", repository, BARE)) == [
        "preprocess_meg@pictures-sub-17",
        "decode_meg@pictures-sub-17",
        "summarise_decoding@pictures",
        "report",
    ]
    report = (repository / "data/report/index.html").read_text()
    assert "sub-17" in report
    assert "sub-16" not in report
