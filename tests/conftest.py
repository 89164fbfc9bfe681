import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from brainlayers.examples.real.studies import write_example

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def root():
    """The checkout. Tests marked `pipeline` read its data/ and metrics/."""
    return ROOT


@pytest.fixture(scope="session")
def reference():
    """The reference folder beside the checkout, with data that the project may not distribute."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the reference data in {folder}")
    return folder


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """example("haxby") is that real example's study folder. Do not write to it."""
    parent = tmp_path_factory.mktemp("examples")

    def folder(name):
        if not (parent / name).exists():
            write_example(name, parent / name)
        return parent / name

    return folder


@pytest.fixture
def run_stage(tmp_path):
    """run_stage("fit_rsa", "--out", path, params={...}) runs a stage script in `tmp_path`."""

    def run(stage, *options, params=None):
        if params is not None:
            YAML().dump(params, tmp_path / "params.yaml")
        command = [sys.executable, ROOT / "stages" / f"{stage}.py", *options]
        return subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True)

    return run
