"""The tables of unique and shared variance. docs/unique_variance.md describes them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.rsa.unique_nuisance import Nuisance
from brainlayers.analyses.rsa.unique_variance import (
    MIN_OBJECTS_UNIQUE,
    semipartial_scores,
    shared_variance,
)
from brainlayers.core.arrays import Array
from brainlayers.core.errors import listing
from brainlayers.core.trees import Row
from brainlayers.matching.brain import Region
from brainlayers.matching.layer_fits import LayerFit
from brainlayers.matching.settings import DEFAULT_PARTIAL_OUT, RsaSettings
from brainlayers.numerics.rdms.scoring import bootstrap_scores, whole
from brainlayers.numerics.stats.significance import holm

_COLUMNS = {
    "unique": "roi model layer beyond semipartial unique low high p p_uncorrected",
    "shared": "roi first first_layer second second_layer shared low high only_first only_second p "
    "p_uncorrected",
}


def variance_tables(
    regions: Sequence[Region],
    ranked: Sequence[bool] | pd.Series,
    fits: Sequence[LayerFit],
    samples: Mapping[str, xr.Dataset],
    counts: Array,
    settings: RsaSettings,
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The tables `unique` and `shared`, for the ROIs that are `ranked`, and notes on what they lack.

    `samples` is by `<measure>/roi<number>`, on the bootstrap samples of `counts`.
    """
    beyond = {
        name: Nuisance(np.array([f.rdm for f in own]), np.array([f.gram for f in own]), settings.centre)
        for name in settings.partial_out
        if (own := [fit for fit in fits if fit.model == name])
    }
    rows: dict[str, list[Row]] = {name: [] for name in _COLUMNS}
    for number in np.flatnonzero(ranked).tolist() if fits else ():
        region, scores = regions[number], samples[f"unweighted/roi{number}"]["scores"].values.astype(float)
        rows["unique"] += _unique_rows(region, fits, beyond, counts)
        rows["shared"] += _shared_rows(region, fits, scores, counts)
    tables = {name: pd.DataFrame(rows[name], columns=columns.split()) for name, columns in _COLUMNS.items()}
    tables = {name: table.assign(p=holm(table["p"])) for name, table in tables.items()}
    notes = []
    if absent := [name for name in settings.partial_out if name not in {*beyond, *DEFAULT_PARTIAL_OUT}]:
        notes.append(f"Unique variance is not measured against {listing(absent)}, which this study lacks.")
    notes += [
        f"{region.name}: intervals and tests of unique and shared variance need at least "
        f"{MIN_OBJECTS_UNIQUE} objects, and it has {region.n_objects}."
        for region in regions
        if any(rows.values()) and region.n_objects < MIN_OBJECTS_UNIQUE
    ]
    return tables, notes


def _unique_rows(
    region: Region, fits: Sequence[LayerFit], beyond: Mapping[str, Nuisance], counts: Array
) -> Iterator[Row]:
    fits = [fit for fit in fits if fit.model not in beyond]
    if not beyond or not fits:
        return
    rdms = np.array([fit.rdm for fit in fits])
    scores = semipartial_scores(rdms, list(beyond.values()), region.rdms, counts, region.n_objects)
    r = np.column_stack([scores.mean, scores.interval().clip(-1, 1)])
    # The sign stays, or a layer that predicts the reverse of the brain would seem to explain it.
    squares, p_values = r * np.abs(r), scores.p_above_zero()
    for fit, own, (unique, low, high), p in zip(fits, scores.mean, squares, p_values, strict=True):
        names = {"roi": region.name, "model": fit.model, "layer": fit.layer, "beyond": ", ".join(beyond)}
        values = {"semipartial": own, "unique": unique, "low": low, "high": high}
        yield names | values | {"p": p, "p_uncorrected": p}


def _shared_rows(region: Region, fits: Sequence[LayerFit], scores: Array, counts: Array) -> Iterator[Row]:
    """Each two models at their best layers. `scores` is layers × subjects × (1 + samples)."""
    models = np.array([fit.model for fit in fits], object)
    layers = [np.flatnonzero(models == model) for model in dict.fromkeys(models)]
    best = [own[scores[own, :, 0].mean(axis=1).argmax()] for own in layers]
    if len(best) < 2:
        return
    chosen = np.where(np.isfinite(region.rdms).any(axis=0), [fits[entry].rdm for entry in best], np.nan)
    between = bootstrap_scores([whole(rdm, chosen[1:]) for rdm in chosen[:-1]], counts).samples
    for a, b in combinations(range(len(best)), 2):
        found = shared_variance(scores[[best[a], best[b]]], between[a, b - 1], region.n_objects)
        first, second = fits[best[a]], fits[best[b]]
        names = {"first": first.model, "first_layer": first.layer}
        names |= {"second": second.model, "second_layer": second.layer}
        # Any two of their layers could have come out best.
        p = np.minimum(found.p * len(layers[a]) * len(layers[b]), 1)
        yield {"roi": region.name} | names | asdict(found) | {"p": p, "p_uncorrected": found.p}
