"""What `brainlayers check` can tell of a study under `run.encoding`."""

from pathlib import Path

from brainlayers.core.errors import InputError
from brainlayers.encoding.voxels import MIN_OBJECTS, ONLY_RDMS
from brainlayers.responses.given import read_given
from brainlayers.study.stimuli import STIMULI_FILE, read_stimuli


def check_encoding(folder: Path, *, given: bool) -> None:
    """`given` says that the study's responses are not estimated from BOLD."""
    if given and not read_given(folder).responses:
        raise InputError(f"{folder} {ONLY_RDMS}")
    if (count := read_stimuli(folder)["object"].nunique()) < MIN_OBJECTS:
        raise InputError(
            f"Encoding needs at least {MIN_OBJECTS} objects, and {folder / STIMULI_FILE} has {count}. Take "
            "the study out of run.encoding."
        )
