"""Running git and DVC for the user, never through a shell."""

import subprocess
import sys
from pathlib import Path

from brainlayers.core.errors import InputError


def git(folder: Path, *arguments: str) -> str:
    return _output(["git", *arguments], folder, f"git {arguments[0]}")


def dvc(folder: Path, *arguments: str) -> str:
    return _output([sys.executable, "-m", "dvc", *arguments], folder, f"dvc {arguments[0]}")


def dvc_aloud(folder: Path, *arguments: str) -> None:
    """For long commands, whose progress and errors the user should see as they come."""
    if subprocess.run([sys.executable, "-m", "dvc", *arguments], cwd=folder, check=False).returncode:
        raise InputError(f"dvc {arguments[0]} failed; the cause is above.")


def _output(command: list[str], folder: Path, name: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"{name} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
