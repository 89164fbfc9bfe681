import os
import signal
import sys
from functools import partial

import numpy as np
import pytest

from brainlayers.core.errors import InputError
from brainlayers.runtime.parallel import WORKERS, spread

SEEDS = list(range(8))
SERIAL = [np.random.default_rng(seed).normal() for seed in SEEDS]


@pytest.fixture
def distributed():
    pytest.importorskip("dask_jobqueue", reason="Dask is optional: `make test-dask` runs this")
    return pytest.importorskip("distributed")


def job(fuse=None):
    """A local function, so that workers receive its code. With a fuse, one worker dies in mid-job."""

    def draw(fuse, seed):
        if fuse and seed == 3 and not fuse.exists():
            fuse.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return np.random.default_rng(seed).normal(), os.getpid()

    return partial(draw, fuse)


def assert_equal_to_serial_and_run_elsewhere(results):
    values, processes = zip(*results, strict=True)
    assert list(values) == SERIAL
    assert os.getpid() not in processes


@pytest.mark.parametrize("setting", ["2", "dask:2"])
def test_workers_give_the_serial_results(setting, monkeypatch, request):
    if setting.startswith("dask"):
        request.getfixturevalue("distributed")
    monkeypatch.setenv(WORKERS, setting)
    assert_equal_to_serial_and_run_elsewhere(spread(job(), SEEDS, "test"))
    assert os.environ[WORKERS] == setting


def test_a_killed_worker_changes_no_result(tmp_path, monkeypatch, distributed):
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"
    ) as cluster:
        monkeypatch.setenv(WORKERS, cluster.scheduler_address)
        assert_equal_to_serial_and_run_elsewhere(spread(job(tmp_path / "killed"), SEEDS, "test"))
    assert (tmp_path / "killed").exists()


def test_slurm_jobs_are_submitted_and_used(tmp_path, monkeypatch, distributed):
    """With stand-ins for sbatch and scancel, which run the job script on this machine."""
    commands = {
        "sbatch": 'cp "$1" $$.sh\nsetsid bash $$.sh >$$.log 2>&1 &\necho $!',
        "scancel": 'kill -- "-$1" || true',
    }
    for name, script in commands.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv(WORKERS, "slurm:2")
    monkeypatch.setattr("brainlayers.runtime.parallel._QUEUE_PATIENCE_S", 60)
    queue = {"cores": 1, "memory": "2GB", "python": sys.executable, "shared-temp-directory": str(tmp_path)}
    queue["scheduler-options"] = {"host": "127.0.0.1"}
    queue["worker-extra-args"] = ["--host", "127.0.0.1", "--no-dashboard"]
    with pytest.importorskip("dask").config.set(
        {f"jobqueue.slurm.{key}": value for key, value in queue.items()}
    ):
        assert_equal_to_serial_and_run_elsewhere(spread(job(), SEEDS, "test"))


def test_a_wrong_setting_lists_the_right_forms(monkeypatch):
    monkeypatch.setenv(WORKERS, "many")
    with pytest.raises(InputError, match="dask:4"):
        spread(job(), SEEDS, "test")
