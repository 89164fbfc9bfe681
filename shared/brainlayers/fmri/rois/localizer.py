"""Contrasts between the blocks of a category localizer, with nilearn's GLM."""

from collections.abc import Mapping, Sequence

import numpy as np
from nilearn.glm import compute_contrast
from nilearn.glm.first_level import run_glm
from scipy.linalg import block_diag

from brainlayers.core.arrays import Array


def contrast_maps(
    runs: Sequence[Array], designs: Sequence[Array], nuisance: Sequence[Array], contrasts: Mapping[str, Array]
) -> dict[str, Array]:
    """Each contrast's z by voxel, under AR(1) noise; NaN in the voxels that some run lacks.

    Each run has its data (time × voxels), design (time × conditions) and nuisance regressors (time × any).
    A contrast weighs the conditions.
    """
    data = np.vstack(runs, dtype=float)
    covered = np.isfinite(data).all(axis=0)
    design = np.hstack([np.vstack(designs), block_diag(*nuisance)])
    labels, fits = run_glm(data[:, covered], design, noise_model="ar1")
    maps = {}
    for name, weights in contrasts.items():
        padded = np.pad(weights, (0, design.shape[1] - len(weights)))
        maps[name] = np.full(len(covered), np.nan)
        maps[name][covered] = compute_contrast(labels, fits, padded, stat_type="t").z_score()
    return maps
