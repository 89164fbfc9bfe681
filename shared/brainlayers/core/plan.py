"""The entries of `run` that group stages follow. They never glob, since dropped outputs stay on disk."""

from pathlib import Path

from brainlayers.core.errors import InputError
from brainlayers.core.params import Name, Settings, read_settings


class Recording(Settings):
    study: Name
    """A name under `studies`."""
    subject: Name
    """As in the study folder, such as `sub-02`."""


def planned_subjects(params: Path, kind: str, study: str) -> list[str]:
    """The sorted subjects of `study` under `run.bold` or `run.meg`."""
    recordings = read_settings(params, f"run.{kind}", dict[Name, Recording])
    subjects = sorted({entry.subject for entry in recordings.values() if entry.study == study})
    if not subjects:
        raise InputError(f"{params}: run.{kind} lists no subject of {study}.")
    return subjects


def planned_models(params: Path, kind: str) -> list[str]:
    """The names under `run.rsa_models` or `run.sensor_models`."""
    return read_settings(params, f"run.{kind}", list[Name])


def shuffles_labels(params: Path) -> bool:
    """Whether this run is the null check, in which every analysis must shuffle its labels first."""
    return read_settings(params, "shuffle_labels", bool)
