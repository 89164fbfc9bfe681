"""Whether a study's recordings can be matched over time, as far as its files show before a run."""

from pathlib import Path

from brainlayers.analyses.fusion.matching.trial_order import check_drift
from brainlayers.core.errors import InputError
from brainlayers.meg.preprocess.subject import read_trials
from brainlayers.meg.preprocess.trials import split_columns
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.meg.shown_images import shown_stimuli
from brainlayers.numerics.rdms.scoring import MIN_OBJECTS_FIXED
from brainlayers.study.files.stimuli import read_stimuli


def check_fusion(folder: Path, subject: str, study: MegStudy, drift_terms: int = 0) -> None:
    """With the `drift_terms` of `fuse_modalities`, the order of the trials is checked too."""
    stimuli, (trials, features) = read_stimuli(folder), split_columns(read_trials(folder, subject, study))
    trials = trials.assign(object=shown_stimuli(subject, trials, features, stimuli)["object"])
    n_repeated = (trials["object"].value_counts() > 1).sum()
    if n_repeated < MIN_OBJECTS_FIXED:
        raise InputError(
            f"Matching over time needs {MIN_OBJECTS_FIXED} objects that are shown twice, and {folder}'s "
            f"{subject} has {n_repeated}. Group the images into objects in stimuli.tsv, or leave the study "
            "out of run.fusion and run.time_rsa."
        )
    check_drift(
        subject, trials[trials["object"].duplicated(keep=False)].dropna(subset="object"), stimuli, drift_terms
    )
