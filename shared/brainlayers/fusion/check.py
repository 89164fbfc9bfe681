"""Whether a subject's trials can be fused, as far as headers and tables show."""

from pathlib import Path

from brainlayers.core.errors import InputError
from brainlayers.fusion.trials import shown_objects
from brainlayers.meg.events import split_columns
from brainlayers.meg.preprocess import read_trials
from brainlayers.meg.settings import MegStudy
from brainlayers.rsa.scoring import MIN_OBJECTS_FIXED
from brainlayers.study.stimuli import read_stimuli


def check_fusion(folder: Path, subject: str, study: MegStudy) -> None:
    trials, features = split_columns(read_trials(folder, subject, study))
    n_repeated = (shown_objects(subject, trials, features, read_stimuli(folder)).value_counts() > 1).sum()
    if n_repeated < MIN_OBJECTS_FIXED:
        raise InputError(
            f"Fusion needs {MIN_OBJECTS_FIXED} objects that are shown twice, and {folder}'s {subject} has "
            f"{n_repeated}. Group the images into objects in stimuli.tsv, or leave it out of run.fusion."
        )
