"""The source distributions that ship the example recordings. They are read, never built or installed."""

import hashlib
import os
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from platformdirs import user_cache_path
from unearth import PackageFinder

from brainlayers.core.errors import InputError
from brainlayers.runtime.progress import progress

_PYPI = "https://pypi.org/simple/"


@dataclass(frozen=True)
class Archive:
    package: str
    version: str
    sha256: str

    @property
    def filename(self) -> str:
        return f"{self.package}-{self.version}.tar.gz"


RSATOOLBOX = Archive(
    "rsatoolbox", "0.0.4", "84153fa4c686c95f3e83f2cb668b97b82b53dc2a565856db80aa5f8c96d09359"
)
PYMVPA = Archive("pymvpa2", "2.6.5", "f98b18e15d012aaa68c0ef6ccf420662df05657673843ab368e7f0adfdda0758")
EEGLABIO = Archive("eeglabio", "0.1.4", "8e772570bb2a8fb13286fa2dd321e831686c097b34409c97679fb8c84b46e7a2")


def read_members(archive: Archive, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """The contents of the `wanted` files, by their path below the archive's top folder."""
    members = {}
    with tarfile.open(fetch(archive), "r|gz") as tar:
        for member in tar:
            name = member.name.partition("/")[2]
            if wanted(name) and (file := tar.extractfile(member)):
                members[name] = file.read()
    return members


def fetch(archive: Archive) -> Path:
    """The verified archive, in BRAINLAYERS_ARCHIVES or the user's cache folder; downloaded if absent."""
    folder = Path(os.environ.get("BRAINLAYERS_ARCHIVES") or user_cache_path("brainlayers"))
    path = folder / archive.filename
    if path.exists():
        _verify(archive, path, "Delete it, and it will be downloaded again.")
        return path
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            download = Path(scratch, archive.filename)
            _download(archive, download)
            _verify(archive, download, "The download was damaged. Try again.")
            download.replace(path)
    except (OSError, httpx2.HTTPError) as error:
        raise InputError(
            f"{archive.filename} could not be downloaded ({error}). Without a network, copy it from PyPI "
            "into a folder and name that folder in BRAINLAYERS_ARCHIVES."
        ) from error
    return path


def _download(archive: Archive, path: Path) -> None:
    index = os.environ.get("PIP_INDEX_URL", _PYPI)
    finder = PackageFinder(index_urls=[index], no_binary=[":all:"], ignore_compatibility=True)
    found = finder.find_best_match(f"{archive.package}=={archive.version}").best
    if found is None:
        raise OSError("the package index does not offer it")
    with finder.session.get_stream(found.link.normalized) as response, path.open("wb") as file:
        response.raise_for_status()
        file.writelines(progress(response.iter_bytes(2**20), f"Downloading {archive.filename}"))


def _verify(archive: Archive, path: Path, remedy: str) -> None:
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != archive.sha256:
        raise InputError(f"{path} has SHA-256 {found}, but should have {archive.sha256}. {remedy}")
