"""What `brainlayers check` can tell of a searchlight from stimuli.tsv and the runs' headers."""

from pathlib import Path

import numpy as np

from brainlayers.analyses.searchlight.settings import SearchlightSettings
from brainlayers.analyses.searchlight.spheres import Spheres
from brainlayers.analyses.searchlight.subject import check_objects, count_centres
from brainlayers.fmri.grid import Grid
from brainlayers.fmri.preprocess.runs import describe_runs
from brainlayers.fmri.runs.settings import BoldStudy, PreprocessSettings
from brainlayers.study.files.stimuli import STIMULI_FILE, read_stimuli


def check_searchlight(folder: Path) -> None:
    check_objects(read_stimuli(folder)["object"].nunique(), str(folder / STIMULI_FILE))


def check_radius(
    folder: Path, subject: str, study: BoldStudy, first: PreprocessSettings, settings: SearchlightSettings
) -> None:
    image = describe_runs(folder, subject, study, first)[0].image
    count_centres(
        subject, Spheres(Grid(np.ones(image.shape[:3], bool), image.affine), settings.radius_mm), settings
    )
