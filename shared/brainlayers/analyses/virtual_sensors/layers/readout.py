"""A network's last linear layer, replaced by one fitted to the task."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from brainlayers.core.arrays import Array
from brainlayers.numerics.decoder.folds import BY_TRIAL, TrialSplit


def readout_accuracy(gram: Array, labels: Array, fold_of: Array) -> Array:
    """Each fold's held-out accuracy of a softmax read-out from all the units behind a layer's `gram`.

    Any square root of the Gram matrix is a rotation of the units, which leaves a penalised fit as it is.
    The layer is scaled so that its variances sum to the number of stimuli.
    """
    variances, axes = np.linalg.eigh(gram * len(gram) / gram.diagonal().mean())
    units = axes * np.sqrt(variances.clip(0))
    model = LogisticRegression(solver="newton-cg")
    return np.array(
        [
            model.fit(units[train], labels[train]).score(units[test], labels[test])
            for train, test in TrialSplit(BY_TRIAL, fold_of).folds
        ]
    )
