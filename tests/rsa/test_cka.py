"""Linear CKA against its definitions, and against rsatoolbox."""

from itertools import permutations

import numpy as np
import pytest
from rsatoolbox.rdm import RDMs, compare
from scipy.spatial.distance import pdist

from brainlayers.analyses.rsa.cka import linear_cka
from brainlayers.numerics.rdms.distances import layer_rdms


def cka(x, y):
    return linear_cka(layer_rdms(np.array_split(x[..., None], 2, axis=1), np.arange(len(x))).gram, y @ y.T)


@pytest.fixture
def related():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(7, 5))
    return x, x @ rng.normal(size=(5, 9)) + rng.normal(3, 2, (7, 9))


def test_the_biased_estimate_is_the_definition_in_feature_space_and_rsatoolboxs_whitened_cosine(related):
    x, y = (values - values.mean(axis=0) for values in related)
    defined = np.linalg.norm(x.T @ y) ** 2 / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)
    theirs = compare(*(RDMs(pdist(values, "sqeuclidean")) for values in related), "cosine_cov").item()
    assert cka(*related)[1] == pytest.approx(defined) == pytest.approx(theirs)


def test_the_debiased_estimate_multiplies_covariances_of_disjoint_pairs_of_objects(related):
    def hsic(x, y):
        covariances = {(a, b): np.outer(x[a] - x[b], y[a] - y[b]) / 2 for a, b in permutations(range(7), 2)}
        return np.mean(
            [np.sum(covariances[a, b] * covariances[c, d]) for a, b, c, d in permutations(range(7), 4)]
        )

    x, y = related
    assert cka(x, y)[0] == pytest.approx(hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y)))


def test_only_the_debiased_estimate_is_zero_for_an_unrelated_wide_layer():
    rng = np.random.default_rng(0)
    debiased, biased = np.mean(
        [cka(rng.normal(size=(40, 1000)), rng.normal(size=(40, 200))) for _ in range(20)], 0
    )
    assert abs(debiased) < 0.03 and biased > 0.8


def test_too_few_objects_or_equal_patterns_give_no_value(related):
    x, y = related
    debiased, biased = cka(x[:3], y[:3])
    assert np.isnan(debiased) and 0 < biased <= 1
    assert np.isnan(cka(x, np.full(y.shape, 0.1))).all()
