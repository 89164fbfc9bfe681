"""A model's weighted fit from all its layers together.

One ridge over all their channels would cost the cube of their number. Instead the layers' own fits are
combined, with non-negative weights that are fitted to their predictions for the inner folds (stacking).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from brainlayers.core.arrays import Array
from brainlayers.matching.brain import Region
from brainlayers.matching.layer_fits import LayerFit
from brainlayers.numerics.rdms.scoring import Fold, bootstrap_fitted_scores
from brainlayers.numerics.stats.ranks import standard_ranks
from brainlayers.numerics.weighting.weighted import training_targets


def all_layers_table(regions: Sequence[Region], fits: Sequence[LayerFit], counts: Array) -> pd.DataFrame:
    """A row for each ROI and model whose layers can be combined."""
    rows = []
    for index, region in enumerate(regions):
        for model in dict.fromkeys(fit.model for fit in fits):
            layers = [fit.folds[index] for fit in fits if fit.model == model]
            if folds := stacked(layers, region.rdms):
                scores = bootstrap_fitted_scores([folds], counts)
                rows.append(
                    (region.name, model, len(layers), scores.mean[0], *scores.interval()[0].clip(-1, 1))
                )
    table = pd.DataFrame(rows, columns=["roi", "model", "layers", "score", "low", "high"])
    return table.astype({"layers": int, "score": float, "low": float, "high": float})


def stacked(layers: Sequence[list[Fold]], rdms: Array) -> list[Fold]:
    """The combined predictions of each layer's folds for subjects × pairs; empty without inner folds."""
    if len(layers) == 1:
        return layers[0]
    targets, combined = training_targets(standard_ranks(rdms)), []
    for folds in zip(*layers, strict=True):
        inner = [fold.inner for fold in folds if fold.inner]
        if not inner:
            return []
        known = np.stack([predicted for _, predicted in inner], axis=2)
        weights = np.array([nnls(x, y)[0] for x, y in zip(known, targets[:, inner[0][0]], strict=True)])
        # Where no layer helps, none is preferred.
        weights[~weights.any(axis=1)] = 1
        predicted = np.einsum("sl,lsp->sp", weights, [fold.predicted for fold in folds])
        combined.append(Fold(folds[0].pairs, predicted, folds[0].observed))
    return combined
