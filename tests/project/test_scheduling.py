import subprocess
import sys

import pytest

from brainlayers.core.errors import InputError
from brainlayers.project.scheduling import outdated_waves, reproduce
from brainlayers.runtime.parallel import WORKERS

PIPELINE = """
stages:
  subject:
    foreach: [a, b]
    do: {cmd: 'sort ${item}.in > ${item}.out', deps: ['${item}.in'], outs: ['${item}.out']}
  group: {cmd: 'cat a.out b.out > group.out', deps: [a.out, b.out], outs: [group.out]}
"""


def test_subjects_share_a_wave_and_run_only_when_outdated(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "dvc", "init", "--no-scm", "-q"], cwd=tmp_path, check=True)
    (tmp_path / ".dvc/config").write_text("[core]\nno_scm = True\nanalytics = false\ncheck_update = false\n")
    (tmp_path / "dvc.yaml").write_text(PIPELINE)
    (tmp_path / "a.in").write_text("2\n1\n")
    (tmp_path / "b.in").write_text("3\n")
    assert list(outdated_waves(tmp_path)) == [["subject@a", "subject@b"], ["group"]]
    monkeypatch.setenv(WORKERS, "2")
    reproduce(tmp_path)
    assert (tmp_path / "group.out").read_text() == "1\n2\n3\n"
    assert list(outdated_waves(tmp_path)) == []
    (tmp_path / "b.in").unlink()
    assert next(outdated_waves(tmp_path)) == ["subject@b"]
    with pytest.raises(InputError, match="subject@b failed"):
        reproduce(tmp_path)
