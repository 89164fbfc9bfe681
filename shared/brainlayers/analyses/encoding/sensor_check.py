"""What `brainlayers check` can tell of a subject of a study under `run.sensor_encoding`."""

from pathlib import Path

from brainlayers.analyses.encoding.sensors.trials import shown_images
from brainlayers.meg.preprocess.events import split_columns
from brainlayers.meg.preprocess.subject import read_trials
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.study.files.stimuli import read_stimuli


def check_sensor_encoding(folder: Path, subject: str, study: MegStudy) -> None:
    trials, features = split_columns(read_trials(folder, subject, study))
    shown_images(folder, subject, trials, features, read_stimuli(folder))
