import numpy as np
import pytest
import zarr
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score

from brainlayers.analyses.virtual_sensors.layers.groups import read_network
from brainlayers.analyses.virtual_sensors.layers.projection import draw_sensors, joint_gram, sensor_factor
from brainlayers.analyses.virtual_sensors.layers.readout import readout_accuracy
from brainlayers.analyses.virtual_sensors.layers.settings import ProjectionSettings
from brainlayers.core.errors import InputError
from brainlayers.networks.layer_store import Layer


def test_sensors_have_the_covariance_of_an_explicit_projection_with_noise():
    rng = np.random.default_rng(0)
    first = rng.normal(5, 1, (6, 8))
    layers = np.stack([first, 10 * (first + rng.normal(size=first.shape))])
    gram = joint_gram([list(layers[..., :3]), list(layers[..., 3:])])
    drawn = draw_sensors(sensor_factor(gram, 2, snr=4), 2, 100_000, rng).transpose(2, 0, 1)

    explicit = layers @ rng.standard_normal((8, 100_000))
    explicit -= explicit.mean(axis=1, keepdims=True)
    explicit = rng.normal(explicit / explicit.std(axis=(1, 2), keepdims=True), 0.5)
    np.testing.assert_allclose(np.cov(drawn.reshape(12, -1)), np.cov(explicit.reshape(12, -1)), atol=0.04)


def test_the_readout_equals_a_fit_to_the_units():
    rng = np.random.default_rng(0)
    labels = np.array(list("abc") * 20)
    units = rng.normal(size=(60, 200)) + 0.3 * (labels[:, None] == rng.choice(list("abc"), 200))
    fold_of = np.arange(60) % 4
    scaled = units * np.sqrt(60 / units.var(axis=0).sum())
    expected = cross_val_score(LogisticRegression(tol=1e-8), scaled, labels, cv=PredefinedSplit(fold_of))
    assert 0.4 < expected.mean() < 1
    np.testing.assert_allclose(readout_accuracy(joint_gram([[units]]), labels, fold_of), expected)


def test_a_job_too_large_for_memory_is_refused_before_reading():
    huge = Layer("huge", zarr.create_array({}, shape=(10**6, 4), dtype="float32"), np.arange(10**6))
    with pytest.raises(InputError, match="GB of memory"):
        read_network([huge], ProjectionSettings())
