import filecmp
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from brainlayers.core.atomic import atomic_folder
from brainlayers.core.errors import InputError
from brainlayers.core.store import FORMAT_VERSION, Store, write_store
from brainlayers.study.files.parts import Part

DATA = xr.Dataset(
    {"betas": (("stimulus", "unit"), [[1.0, np.nan], [0.0, 2.0]])},
    {"stimulus": ["007", "NA"], "roi": ("unit", ["V1", "V2"])},
)
TABLE = pd.DataFrame(
    {"../label": ["1e3", None], "count": [1, 2], "score": [0.5, np.nan], "kept": [True, False]}
)


def write(path, inputs=()):
    with write_store(path, "betas", inputs, {"stage": {"seed": 1}}) as store:
        store.write("data", DATA)
        store.write_table("table", TABLE)
        store.attrs["metrics"] = {"score": np.float32(0.5), "undefined": np.nan}
    return Store(path)


def test_arrays_tables_and_attributes_come_back_with_their_labels(tmp_path):
    store = write(tmp_path / "a.zarr")
    xr.testing.assert_equal(store.read("data"), DATA)
    pd.testing.assert_frame_equal(store.table("table"), TABLE)
    assert store.attrs == {"metrics": {"score": 0.5, "undefined": None}}
    assert store.settings == {"stage": {"seed": 1}}


def test_xarray_alone_opens_a_store(tmp_path):
    write(tmp_path / "a.zarr")
    data = xr.open_zarr(tmp_path / "a.zarr", group="data", consolidated=False)
    assert data["betas"].sel(stimulus="NA").values.tolist() == [0.0, 2.0]


def test_simulation_and_credit_are_inherited_through_stores(tmp_path):
    part = Part(Path("index.json"), "toy", tmp_path, simulated=True, credit="A lab")
    second = write(tmp_path / "b.zarr", [write(tmp_path / "a.zarr", [part])])
    assert (second.study, second.simulated, second.credit) == ("toy", True, "A lab")
    assert second.provenance["versions"]["numpy"] == np.__version__


def test_equal_results_have_equal_bytes(tmp_path):
    first, second = write(tmp_path / "a.zarr").path, write(tmp_path / "b.zarr").path
    files = [path.relative_to(first) for path in first.rglob("*") if path.is_file()]
    assert filecmp.cmpfiles(first, second, files, shallow=False)[0] == files


def test_a_writer_killed_midway_leaves_nothing_that_opens(tmp_path):
    script = """
import os, pathlib, signal, sys, xarray
from brainlayers.core.store import write_store
with write_store(pathlib.Path(sys.argv[1]), "betas") as store:
    store.write("data", xarray.Dataset({"x": ("n", [1.0])}))
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.zarr"]).returncode == -9
    drafts = [path.parent for path in tmp_path.rglob("zarr.json")]
    assert drafts
    for path in [tmp_path / "a.zarr", *drafts]:
        with pytest.raises(InputError, match="not a finished store"):
            Store(path)
    write(tmp_path / "a.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zarr"]


def test_a_failed_rewrite_keeps_the_old_store(tmp_path):
    write(tmp_path / "a.zarr")
    with pytest.raises(ZeroDivisionError), write_store(tmp_path / "a.zarr", "other"):
        raise ZeroDivisionError
    assert Store(tmp_path / "a.zarr").kind == "betas"


def test_a_folder_of_someone_elses_is_never_replaced(tmp_path):
    (tmp_path / "scan.nii").write_text("precious")
    with pytest.raises(InputError, match="not written by brainlayers"), atomic_folder(tmp_path):
        pass
    assert (tmp_path / "scan.nii").read_text() == "precious"


def test_the_wrong_kind_and_a_newer_format_are_refused(tmp_path):
    path = write(tmp_path / "a.zarr").path
    with pytest.raises(InputError, match="holds betas, but this step needs layers"):
        Store(path, "layers")
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["brainlayers"]["format_version"] = FORMAT_VERSION + 1
    (path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(InputError, match="Upgrade brainlayers"):
        Store(path)


def test_a_file_name_cannot_leave_the_store(tmp_path):
    with (
        pytest.raises(InputError, match="cannot name a file"),
        write_store(tmp_path / "a.zarr", "x") as store,
    ):
        store.file("../../../escaped.nii")


def test_a_full_disk_is_a_short_error():
    stage = "from brainlayers.runtime.stage import run; run(lambda: open('/dev/full', 'wb', 0).write(b'1'))"
    done = subprocess.run([sys.executable, "-c", stage], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "No space left on device. Free some space" in done.stderr
