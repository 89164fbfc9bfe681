"""The analyses as plain functions, for notebooks. docs/stores.md lists them."""

from brainlayers.analyses.rsa.compare import compare_models
from brainlayers.core.store import Store
from brainlayers.fmri.betas.glmdenoise import glmdenoise
from brainlayers.matching.crossnobis import crossnobis, noise_precision
from brainlayers.networks.building.architectures import ventral_cnn
from brainlayers.numerics.decoder.generalization import temporal_generalization
from brainlayers.numerics.stats.clusters import cluster_test
from brainlayers.numerics.weighting.weighted import weighted_rsa

__all__ = [
    "Store",
    "cluster_test",
    "compare_models",
    "crossnobis",
    "glmdenoise",
    "noise_precision",
    "temporal_generalization",
    "ventral_cnn",
    "weighted_rsa",
]
