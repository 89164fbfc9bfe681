import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from brainlayers.analyses.categories.classifier import (
    embed,
    fold_grams,
    least_squares_predictions,
    svm_predictions,
)

C = 0.0005
LABELS = np.arange(120) % 4
TRAINING = np.arange(120) < 80


def features(width):
    """With large offsets, unequal scales, a dead unit, and a unit that responds to one test sample alone."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(120, width)) + rng.normal(size=(4, width))[LABELS] / width**0.3
    values = values * rng.lognormal(size=width) + 100
    values[:, :2] = 0.1
    values[-1, 1] = 50
    return values


def z_scored(values):
    return StandardScaler().fit(values[TRAINING, 2:]).transform(values[:, 2:])


def embedded(values):
    return embed(fold_grams(np.array_split(values, 3, axis=1), TRAINING[None])[0], TRAINING)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 0.02)])
def test_grams_are_those_of_features_z_scored_on_the_training_samples(dtype, tolerance, monkeypatch):
    values = features(200)
    monkeypatch.setattr("brainlayers.analyses.categories.classifier._PART_FEATURES", 25)
    blocks = [*np.array_split(values.astype(dtype), 3, axis=1), np.full((120, 1), np.nan, dtype)]
    expected = z_scored(values)
    assert_allclose(fold_grams(blocks, TRAINING[None])[0], expected @ expected.T, atol=tolerance)


@pytest.mark.parametrize("width", [10, 3000])
def test_the_svm_on_the_gram_matrix_is_the_svm_on_the_features(width):
    values = features(width)
    plain, compact = z_scored(values), embedded(values)
    expected = LinearSVC(C=C).fit(plain[TRAINING], LABELS[TRAINING]).predict(plain[~TRAINING])
    assert_array_equal(svm_predictions(compact[TRAINING], LABELS[TRAINING], compact[~TRAINING], C), expected)


def test_each_relabelling_is_a_refitted_ridge_classifier():
    values, items = features(300), np.arange(80) // 2
    labellings = np.random.default_rng(1).permuted(np.tile(np.arange(40) % 4, (5, 1)), axis=1)
    plain, compact = z_scored(values), embedded(values)
    found = least_squares_predictions(compact[TRAINING], items, compact[~TRAINING], labellings, 4, C)
    for labels, predictions in zip(labellings, found, strict=True):
        ridge = RidgeClassifier(alpha=1 / (2 * C)).fit(plain[TRAINING], labels[items])
        assert_array_equal(predictions, ridge.predict(plain[~TRAINING]))
