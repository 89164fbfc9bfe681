"""Every problem in a subject's fMRI files that headers, tables and masks can show."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from brainlayers.core.errors import gather, refuse
from brainlayers.fmri.beta_settings import BetaSettings
from brainlayers.fmri.betas import check_repeats
from brainlayers.fmri.bold_settings import BoldStudy, PreprocessSettings
from brainlayers.fmri.grid import Grid
from brainlayers.fmri.masks import read_masks, read_search_regions
from brainlayers.fmri.roi_settings import RoiStudy
from brainlayers.fmri.rois import check_contrasts, sweep_timing
from brainlayers.fmri.runs import describe_runs


def check_subject(
    folder: Path,
    subject: str,
    bold: BoldStudy,
    rois: RoiStudy,
    preprocessing: PreprocessSettings,
    betas: BetaSettings,
) -> None:
    """Raise them all at once. Those of the ROIs and the design appear once the runs can be read."""
    runs = describe_runs(folder, subject, bold, preprocessing)
    image = runs[0].image
    view = Grid(np.ones(image.shape[:3], bool), image.affine, int(image.header["sform_code"]) or 1)
    checks: list[Callable[[], object]] = [
        partial(read_masks, folder, subject, view),
        partial(read_search_regions, folder, subject, view),
        partial(check_repeats, subject, [run.events for run in runs if run.role == "main"], betas),
        *(partial(sweep_timing, run.file.run, run.events, rois) for run in runs if run.role == "retinotopy"),
    ]
    if blocks := [name for run in runs if run.role == "localizer" for name in run.events["name"]]:
        checks.append(partial(check_contrasts, blocks, rois))
    refuse(gather(checks))
