"""Whether a study's anatomy suits its recordings, as far as their headers show."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import mne

from brainlayers.analyses.sources.anatomy import check_anatomy, find_anatomy
from brainlayers.core.errors import InputError, noting, refuse
from brainlayers.meg.preprocess.channels import sensor_names
from brainlayers.meg.preprocess.raw_epochs import open_runs
from brainlayers.meg.preprocess.ready_epochs import open_epochs
from brainlayers.meg.recordings.files import epochs_file
from brainlayers.meg.recordings.settings import MegStudy


def check_sources(folder: Path, subjects: Sequence[str], study: MegStudy) -> None:
    problems: list[str] = []
    for subject, anatomy in find_anatomy(folder, subjects)[0].items():
        # The faults of the recordings themselves are listed by their own check.
        with suppress(InputError), mne.use_log_level("error"):
            path = epochs_file(folder, subject, study)
            info = (
                open_epochs(path, folder, study).epochs if path else open_runs(folder, subject, study)[0].raw
            ).info
            with noting(problems):
                check_anatomy(anatomy, info, sensor_names(info))
    refuse(problems)
