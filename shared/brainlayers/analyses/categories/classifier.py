"""A linear SVM that sees its samples only through their Gram matrix, so that wide layers cost little."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from sklearn.svm import LinearSVC

from brainlayers.core.arrays import Array
from brainlayers.numerics.gram import read_gram
from brainlayers.runtime.threads import in_threads

# A variance below this share of the mean square is the rounding error of single precision.
_CONSTANT = 1e-4
_RANK_TOLERANCE = 1e-6
_PART_FEATURES = 4096  # Few enough to stay in the processor's cache while each fold passes over them.


def fold_grams(blocks: Iterable[Array], training: Array) -> Array:
    """folds × samples × samples inner products, with features z-scored on each fold's training samples.

    `blocks` are samples × features, a few features at a time. `training` is folds × samples, boolean.
    Features that are constant in training, or not finite, add nothing.
    """
    averaging = training / training.sum(axis=1, keepdims=True)

    def products(block: Array) -> list[Array]:
        parts = np.array_split(block, max(1, round(block.shape[1] / _PART_FEATURES)), axis=1)
        return in_threads(partial(_scaled_products, averaging), parts)

    grams = read_gram(blocks, products).products
    for gram, average in zip(grams, averaging, strict=True):
        gram -= average @ gram
        gram -= (gram @ average)[:, None]
    return grams


def _scaled_products(averaging: Array, block: Array) -> Array:
    """As `fold_grams`, but centred on the mean of all samples. `averaging` takes each fold's mean."""
    block = block - block.mean(axis=0)
    weights, scaled = averaging.astype(block.dtype), np.square(block)
    mean_squares = weights @ scaled
    variances = mean_squares - (weights @ block) ** 2
    scales = np.where(variances > _CONSTANT * mean_squares, variances, np.inf) ** -0.5
    products = np.empty((len(scales), len(block), len(block)), block.dtype)
    for product, scale in zip(products, scales, strict=True):
        np.multiply(block, scale, out=scaled)
        np.matmul(scaled, scaled.T, out=product)
    return products


def embed(gram: Array, training: Array) -> Array:
    """samples × principal components of the training samples. A linear classifier cannot tell these from the
    features behind `gram`."""
    values, vectors = np.linalg.eigh(gram[np.ix_(training, training)])
    kept = values > _RANK_TOLERANCE * abs(values[-1])
    return gram[:, training] @ (vectors[:, kept] / np.sqrt(values[kept]))


def svm_predictions(train: Array, labels: Array, test: Array, c: float) -> Array:
    """The category of each test sample, by one-against-rest SVMs in which every category weighs the same."""
    if not train.shape[1]:
        return np.full(len(test), labels.min())
    counts = np.bincount(labels)
    weights = len(labels) / (np.count_nonzero(counts) * counts[labels])
    # A small C holds the intercept near zero, so the origin must lie midway between the categories.
    origin = np.average(train, axis=0, weights=weights)
    return (
        LinearSVC(C=c, dual=False).fit(train - origin, labels, sample_weight=weights).predict(test - origin)
    )


def least_squares_predictions(
    train: Array, items: Array, test: Array, labellings: Array, n_categories: int, c: float
) -> Array:
    """labellings × test samples: the predictions of the SVM's least-squares form, refitted to each labelling.

    That form is ridge regression, and equals the SVM where classes are balanced and all training samples
    lie inside the margin. It is linear in the labels, so a refit is one matrix product. `train` and `test`
    come from `embed`, `items` numbers each training sample's item, and `labellings` is labellings × items.
    """
    trained, inverse, sizes = np.unique(items, return_inverse=True, return_counts=True)
    membership = inverse == np.arange(len(trained))[:, None]
    shrinkage = 1 / ((train**2).sum(axis=0) + 1 / (2 * c))
    hat = (membership @ train * shrinkage) @ test.T
    best = np.full((len(labellings), len(test)), -np.inf)
    predictions = np.zeros(best.shape, dtype=int)
    labels = labellings[:, trained]
    for category in range(n_categories):
        members = (labels == category).astype(float)
        scores = members @ hat / np.maximum(members @ sizes, 1)[:, None]
        predictions[scores > best] = category
        np.maximum(best, scores, out=best)
    return predictions
