"""The labelled arrays of a study's decoding store."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.decoding.group.cohort import CohortFeature
from brainlayers.analyses.decoding.group.inference import corrected, order_table
from brainlayers.analyses.decoding.group.settings import SummarySettings
from brainlayers.analyses.decoding.score_store import ScoreStore
from brainlayers.core.arrays import Array
from brainlayers.numerics.courses.estimates import Estimate, Sample, describe_curve
from brainlayers.numerics.decoder.targets import target_correlations, to_target
from brainlayers.numerics.stats.clusters import cluster_masses, sign_flips
from brainlayers.numerics.stats.latency import sample_spacing
from brainlayers.numerics.stats.significance import ALPHA, MIN_SUBJECTS


def curves(features: Sequence[CohortFeature], p: Mapping[str, Array]) -> xr.Dataset:
    """Each subject's scores over time, NaN for one who lacks the feature, and the group's p-values."""

    def one(feature: CohortFeature) -> xr.Dataset:
        scores = feature.mean_effects() + feature.chance
        return xr.Dataset(
            {
                "scores": (("subject", "time"), scores),
                "p": ("time", p[feature.name]),
                "chance": feature.chance,
                "measure": feature.decoded[0].measure,
            },
            {"subject": [store.subject for store in feature.subjects.values()], "time": feature.times},
        )

    return xr.concat([one(f) for f in features], _names(features), join="outer")


def matrices(features: Sequence[CohortFeature], p: Mapping[str, Array]) -> xr.Dataset:
    """The mean generalization matrices, and their p-values where there are any."""
    scores = np.stack([f.matrices().mean(axis=0) + f.chance for f in features]).astype(np.float32)
    tested = np.stack([p.get(f.name, np.full(scores.shape[1:], np.nan)) for f in features])
    dims, times = ("feature", "train_time", "time"), features[0].times
    coords = {"feature": _names(features), "train_time": times, "time": times}
    return xr.Dataset({"scores": (dims, scores), "p": (dims, tested)}, coords)


def correlations(features: Sequence[CohortFeature], scores: Sequence[ScoreStore]) -> xr.Dataset:
    """R² between the features over all subjects' trials. NaN for three or more classes."""
    names = _names(features)
    labels = pd.concat([store.labels() for store in scores], ignore_index=True)
    targets = [to_target(labels[name]) for name in names]
    squares = target_correlations(targets).reindex(index=names, columns=names).to_numpy() ** 2
    return xr.Dataset({"r2": (("feature", "other"), squares)}, {"feature": names, "other": names.values})


def regression(
    features: Sequence[CohortFeature], p_images: Mapping[str, Array], settings: SummarySettings
) -> xr.Dataset | None:
    """The subjects' linear and categorical coefficients, tested where there are enough subjects.

    Neither term is surer than the category's own test over the images, where it has one.
    """
    stores = {s.subject: s for feature in features for s in feature.subjects.values() if "regression" in s}
    if not stores:
        return None
    times, subjects = features[0].times, pd.Index(sorted(stores), name="subject", dtype=object)
    group = xr.concat(
        [stores[s].read("regression").sel(time=times) for s in subjects], subjects, join="outer"
    )
    terms = {str(term): group["coefficients"].sel(term=term).values for term in group["term"].values}
    p: dict[str, Array] = {term: np.full(len(times), np.nan) for term in terms}
    category = next(feature for feature in features if feature.name == group.attrs["category"])
    if len(subjects) >= MIN_SUBJECTS and not category.obstacle(len(subjects)):
        flips = sign_flips(len(subjects), settings.n_permutations, settings.seed)
        p = corrected({term: cluster_masses(effects, flips) for term, effects in terms.items()}, settings)
        p = {term: np.maximum(own, np.min(p_images.get(category.name, 0))) for term, own in p.items()}
    peaks: dict[str, Estimate] = {}
    for term, effects in terms.items():
        sample = Sample.of(list(effects[:, None]))
        peak = describe_curve(sample, times, settings.n_bootstrap, [settings.seed])["peak_ms"]
        peaks[term] = peak if p[term].min() <= ALPHA else Estimate(peak.value)
    order = order_table(peaks, 1000 * sample_spacing(times))["p"].max()
    return group.assign(
        p=(("term", "time"), list(p.values())),
        peak_ms=(("term", "bound"), [[each.value, each.low, each.high] for each in peaks.values()]),
        p_order=order,
    ).assign_coords(bound=["value", "low", "high"])


def _names(features: Sequence[CohortFeature]) -> pd.Index:
    return pd.Index([feature.name for feature in features], name="feature", dtype=object)
