"""The analyses as plain functions, for notebooks. docs/stores.md lists them."""

from brainlayers.core.store import Store
from brainlayers.decoding.decoder import temporal_generalization
from brainlayers.fmri.glmdenoise import glmdenoise
from brainlayers.networks.architectures import ventral_cnn
from brainlayers.rsa.compare import compare_models
from brainlayers.rsa.crossnobis import crossnobis, noise_precision
from brainlayers.rsa.weighted import weighted_rsa
from brainlayers.stats.clusters import cluster_test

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
