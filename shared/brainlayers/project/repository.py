"""Creating a study repository, and moving one to a newer release."""

import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from brainlayers.core.errors import InputError
from brainlayers.project import params_file
from brainlayers.project.raw_data import protect_raw_data
from brainlayers.project.release import LIBRARY, release_files
from brainlayers.project.shell import dvc, git
from brainlayers.version import __version__

# The release as it was copied: what `upgrade` compares with, to tell the user's edits from its own.
PRISTINE = ".brainlayers/release.zip"
_VERSION_FILE_OF_0_1 = "shared/brainlayers/core/version.py"
# The defaults that have changed since. A repository that still has one takes today's.
_DEFAULTS_OF_0_1 = {"score_models.measure": "unweighted", "fuse_modalities.latency": "distinct"}


@dataclass
class Upgrade:
    updated: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    new_parameters: list[str] = field(default_factory=list)
    new_defaults: list[str] = field(default_factory=list)


def create(folder: Path, *, examples: bool = False) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not empty. Name a new folder; the study's data can stay where they are."
        )
    files = release_files()
    for name, content in files.items():
        _write(folder / name, content)
    _keep_pristine(folder, files)
    params = params_file.with_examples() if examples else params_file.without_studies()
    params_file.save(params, folder / "params.yaml")
    (folder / "data" / "results").mkdir(parents=True)
    (folder / ".venv").symlink_to(sys.prefix)
    git(folder, "init", "--initial-branch=main")
    dvc(folder, "init")
    dvc(folder, "config", "core.analytics", "false")
    git(folder, "add", "--all")
    # Experiments need a commit to start from, and this one holds no work of the user's.
    author = ["-c", "user.name=brainlayers", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    git(folder, *author, "commit", "--message", f"Start a study with brainlayers {__version__}")


def upgrade(folder: Path) -> Upgrade:
    """Merge this release into the repository, as git merges a branch. Nothing is committed."""
    if not (folder / PRISTINE).is_file():
        raise InputError(f"{folder.absolute()} was not made by `brainlayers init`: it has no {PRISTINE}.")
    if LIBRARY.resolve().is_relative_to((folder / "shared").resolve()):
        raise InputError("This is the study's own copy of brainlayers. Run the newly installed one.")
    if git(folder, "status", "--porcelain", "--untracked-files=no"):
        raise InputError("Commit your changes first, so that `git diff` shows the upgrade alone.")
    params = params_file.load(folder / "params.yaml")
    with zipfile.ZipFile(folder / PRISTINE) as archive:
        old = {name: archive.read(name) for name in archive.namelist()}
    new = release_files()
    result = Upgrade()
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            clean = _merge(folder, name, old.get(name), new.get(name))
            (result.updated if clean else result.conflicts).append(name)
    _keep_pristine(folder, new)
    protect_raw_data(folder)
    result.new_parameters = params_file.add_missing(params, params_file.without_studies())
    if _VERSION_FILE_OF_0_1 in old:
        result.new_defaults = params_file.renew_defaults(params, _DEFAULTS_OF_0_1)
    if result.new_parameters or result.new_defaults:
        params_file.save(params, folder / "params.yaml")
    return result


def _merge(folder: Path, name: str, old: bytes | None, new: bytes | None) -> bool:
    """Apply the release's change to one file. False if it meets an edit of the user's, which is kept."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        return False
    current = path.read_bytes() if path.exists() else None
    if current in (old, new):
        if new is None:
            path.unlink(missing_ok=True)
        else:
            _write(path, new)
        return True
    if current is None or new is None:
        return False
    with TemporaryDirectory() as scratch:
        base, theirs = Path(scratch, "old"), Path(scratch, "new")
        base.write_bytes(old or b"")
        theirs.write_bytes(new)
        labels = ["-L", "yours", "-L", "old release", "-L", f"brainlayers {__version__}"]
        return not subprocess.run(["git", "merge-file", *labels, path, base, theirs], check=False).returncode


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if content.startswith(b"#!"):
        path.chmod(0o755)


def _keep_pristine(folder: Path, files: dict[str, bytes]) -> None:
    (folder / PRISTINE).parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / PRISTINE, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
