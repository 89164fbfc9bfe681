"""The numbers of objects that a searchlight takes, which `brainlayers check` can tell from stimuli.tsv."""

from pathlib import Path

from brainlayers.core.errors import InputError
from brainlayers.numerics.rdms.permutation import MIN_OBJECTS_PERMUTED
from brainlayers.study.files.stimuli import STIMULI_FILE, read_stimuli

MAX_OBJECTS = 500


def check_searchlight(folder: Path) -> None:
    check_objects(read_stimuli(folder)["object"].nunique(), str(folder / STIMULI_FILE))


def check_objects(count: int, place: str) -> None:
    if not MIN_OBJECTS_PERMUTED <= count <= MAX_OBJECTS:
        raise InputError(
            f"A searchlight takes {MIN_OBJECTS_PERMUTED} to {MAX_OBJECTS} objects, and {place} has {count}. "
            f"Change the column `object` of {STIMULI_FILE}, or take the study out of run.searchlight."
        )
