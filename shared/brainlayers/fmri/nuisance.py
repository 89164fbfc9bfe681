"""Regressors for catch trials and other rows without an image, which would bias their neighbours."""

import re

import numpy as np
import pandas as pd
from scipy.linalg import orth

from brainlayers.core.arrays import Array
from brainlayers.fmri.bold_store import StoredRun
from brainlayers.numerics.glm.design import design_matrix, nuisance_basis, project_out

_BASELINE = re.compile(r"(?i)(fix(ation)?|rest|blank|null|baseline|iti|isi)\b")
# The least share of a regressor's variance that the rest of the model must leave unexplained.
_OWN_SHARE = {"part of the design": 0.1, "occasional": 1e-3}


def nuisance_regressors(run: StoredRun, delay: float = 0.0) -> tuple[Array, list[str]]:
    """time × regressors: the run's confounds and one for each kind of other event; and the kinds left out.

    A kind is left out if it cannot be told from the rest of the model. Rest periods that fill all gaps are
    the baseline itself, and a button press on every trial is part of each trial's response.
    """
    if run.other_events.empty:
        return run.confounds, []
    times, counts = run.times - delay, run.other_events["name"].value_counts().sort_index()
    drift = nuisance_basis(len(times), run.tr, run.confounds)
    shown = design_matrix(times, run.events, pd.Index(run.events["name"].unique()))
    model = orth(np.hstack([drift, shown]))
    columns, left_out = [run.confounds], []
    for kind, regressor in zip(
        counts.index, design_matrix(times, run.other_events, counts.index).T, strict=True
    ):
        regular = _BASELINE.match(kind) or counts[kind] >= max(len(run.events) / 2, 2)
        own = project_out(model, regressor)
        whole = np.sum(project_out(drift, regressor) ** 2)
        if own @ own > max(_OWN_SHARE["part of the design" if regular else "occasional"] * whole, 1e-12):
            columns.append(regressor[:, None])
            model = np.column_stack([model, own / np.linalg.norm(own)])
        else:
            left_out.append(kind)
    return np.hstack(columns), left_out
