import shutil

import pytest

from brainlayers.project import repository


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pristine") / "repo"
    repository.create(folder)
    return folder


@pytest.fixture
def repo(pristine, tmp_path, monkeypatch):
    """A new study repository, which is the working directory."""
    shutil.copytree(pristine, tmp_path / "repo", symlinks=True)
    monkeypatch.chdir(tmp_path / "repo")
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_NAME", "test")
        monkeypatch.setenv(f"GIT_{who}_EMAIL", "test@example.org")
    return tmp_path / "repo"
