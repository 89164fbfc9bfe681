"""Summarising the decoding of a study's subjects in one store, which docs/decoding.md describes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import listing
from brainlayers.core.store import StoreWriter
from brainlayers.decoding.cohort import Feature, exclusions, line_up, require_features
from brainlayers.decoding.estimates import (
    MIN_FOLDS,
    Estimate,
    Sample,
    describe_curve,
    describe_matrix,
    sample_spacing,
)
from brainlayers.decoding.inference import (
    ALPHA,
    corrected,
    order_table,
    p_above_chance,
    p_over_matrices,
    p_over_time,
)
from brainlayers.decoding.score_store import ScoreStore
from brainlayers.decoding.summary_settings import SummarySettings
from brainlayers.decoding.targets import to_target
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.stats.clusters import MIN_SUBJECTS, cluster_masses, sign_flips
from brainlayers.stats.latency import after_event

_SUBJECT_DRAWS = 1000


def summarise(
    store: StoreWriter, scores: Sequence[ScoreStore], epochs: Sequence[EpochStore], settings: SummarySettings
) -> None:
    """Fill a `DecodingStore` from each subject's `scores` and `epochs`, given in the same order."""
    require_features(scores)
    features = line_up(scores, "stimulus")
    p = p_over_time(features, epochs, settings)
    store.write("stimulus", _curves(features, p))
    if responses := line_up(scores, "response"):
        store.write("response", _curves(responses, p_over_time(responses, epochs, settings)))
    store.write("generalization", _matrices(features, p_over_matrices(features, len(scores), settings)))
    store.write("correlations", _correlations(features, scores))

    p_after = {f.name: float(p[f.name][after_event(f.times)].min()) for f in features}
    estimates = {f.name: _describe(f, p[f.name], settings) for f in features}
    p_baseline = p_above_chance([found["baseline_score"] for found in estimates.values()])
    store.write_table("features", _feature_table(features, estimates, p_after).assign(p_baseline=p_baseline))
    store.write_table("subjects", _subject_table(features, settings))
    store.write_table("quality", _quality_table(epochs))
    decodable = {name: each for name, each in estimates.items() if p_after[name] <= ALPHA}
    store.write_table("order", _orders(decodable, 1000 * sample_spacing(features[0].times)))
    store.attrs.update(
        n_subjects=len(scores),
        minimum={"subjects": MIN_SUBJECTS, "folds": MIN_FOLDS},
        decode_meg=scores[0].settings["decode_meg"],
        preprocessing=list(dict.fromkeys(step for each in epochs for step in each.quality.steps)),
        exclusions=exclusions(scores, features),
        metrics={
            name: {key: each.value for key, each in found.items()} | {"p": p_after[name]}
            for name, found in estimates.items()
        },
        intervals={
            name: {key: [each.low, each.high] for key, each in found.items() if np.isfinite(each.low)}
            for name, found in estimates.items()
        },
    )
    if regression := _regression(features, settings):
        store.write("regression", regression)


def _describe(feature: Feature, p: Array, settings: SummarySettings) -> dict[str, Estimate]:
    """The group's estimates. A feature that was tested and not found has no onset."""
    sample = Sample.of(feature.effects())
    # Features of the same subjects share their draws, which pairs them. Their folds need not be the same.
    seed = [settings.seed, *(feature.name.encode() if sample.of_folds else feature.subjects)]
    found = describe_curve(sample.mean, sample.draws(settings.n_bootstrap, seed), feature.times)
    after = after_event(feature.times)
    found["squareness"] = describe_matrix(
        feature.matrices(), after & (p <= ALPHA), settings.n_bootstrap, seed
    )
    if p[after].min() > ALPHA:
        found["onset_ms"] = Estimate()
    elif settings.onset == "first_significant":
        found["onset_ms"] = Estimate(1000 * min(feature.times[p <= ALPHA], default=np.nan))
    return _as_scores(found, feature.chance)


def _as_scores(found: dict[str, Estimate], chance: float) -> dict[str, Estimate]:
    """Add chance back, and keep the intervals within the range of AUC or r."""
    for key in ("peak_score", "baseline_score"):
        low, high = np.clip([found[key].low + chance, found[key].high + chance], 2 * chance - 1, 1)
        found[key] = replace(found[key], value=found[key].value + chance, low=low, high=high)
    return found


def _columns(found: Mapping[str, Estimate]) -> dict[str, float]:
    return {
        key + end: number
        for key, each in found.items()
        for end, number in (("", each.value), ("_low", each.low), ("_high", each.high))
    }


def _feature_table(
    features: Sequence[Feature], estimates: Mapping[str, Mapping[str, Estimate]], p: Mapping[str, float]
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "feature": f.name,
            "measure": f.decoded[0].measure,
            "chance": f.chance,
            "n_subjects": len(f.subjects),
        }
        | {"p": p[f.name], **_columns(estimates[f.name])}
        for f in features
    )


def _subject_table(features: Sequence[Feature], settings: SummarySettings) -> pd.DataFrame:
    rows = []
    for feature in features:
        for store, decoded, folds in zip(
            feature.subjects.values(), feature.decoded, feature.effects(), strict=True
        ):
            sample = Sample.of([folds])
            found = describe_curve(sample.mean, sample.draws(_SUBJECT_DRAWS, [settings.seed]), feature.times)
            how = {"n_trials": decoded.n_trials, "n_folds": decoded.n_folds, "held_out": decoded.held_out}
            scores = _columns(_as_scores(found, feature.chance))
            rows.append({"feature": feature.name, "subject": store.subject, **how, **scores})
    return pd.DataFrame(rows)


def _orders(estimates: Mapping[str, Mapping[str, Estimate]], resolution: float) -> pd.DataFrame:
    tables = {
        latency: order_table({name: found[f"{latency}_ms"] for name, found in estimates.items()}, resolution)
        for latency in ("peak", "onset")
    }
    return pd.concat(tables, names=["latency"]).reset_index("latency")


def _quality_table(epochs: Sequence[EpochStore]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "subject": each.subject,
            "n_trials": len(each.trials()),
            "dropped_trials": listing(f"{n} {why}" for why, n in each.quality.dropped_trials.items() if n),
            "bad_channels": listing(each.quality.bad_channels, limit=1000),
            "rank": each.quality.rank,
            "notes": " ".join(each.quality.notes),
        }
        for each in epochs
    )


def _curves(features: Sequence[Feature], p: Mapping[str, Array]) -> xr.Dataset:
    def curves(feature: Feature) -> xr.Dataset:
        scores = np.stack([folds.mean(axis=0) for folds in feature.effects()]) + feature.chance
        return xr.Dataset(
            {
                "scores": (("subject", "time"), scores),
                "p": ("time", p[feature.name]),
                "chance": feature.chance,
                "measure": feature.decoded[0].measure,
            },
            {"subject": [store.subject for store in feature.subjects.values()], "time": feature.times},
        )

    return xr.concat([curves(f) for f in features], _names(features), join="outer")


def _matrices(features: Sequence[Feature], p: Mapping[str, Array]) -> xr.Dataset:
    scores = np.stack([f.matrices().mean + f.chance for f in features]).astype(np.float32)
    tested = np.stack([p.get(f.name, np.full(scores.shape[1:], np.nan)) for f in features])
    dims, times = ("feature", "train_time", "time"), features[0].times
    coords = {"feature": _names(features), "train_time": times, "time": times}
    return xr.Dataset({"scores": (dims, scores), "p": (dims, tested)}, coords)


def _correlations(features: Sequence[Feature], scores: Sequence[ScoreStore]) -> xr.Dataset:
    """R² between the features over all subjects' trials. NaN for three or more classes."""
    names = _names(features)
    labels = pd.concat([store.labels() for store in scores], ignore_index=True)
    targets = [to_target(labels[name]) for name in names]
    codes = {t.name: np.where(t.known, t.values, np.nan) for t in targets if len(t.classes) <= 2}
    squares = pd.DataFrame(codes).reindex(columns=names).corr().to_numpy() ** 2
    return xr.Dataset({"r2": (("feature", "other"), squares)}, {"feature": names, "other": names.values})


def _regression(features: Sequence[Feature], settings: SummarySettings) -> xr.Dataset | None:
    """The subjects' linear and categorical coefficients, tested where there are enough subjects."""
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
    peaks: dict[str, Estimate] = {}
    for term, effects in terms.items():
        sample = Sample([effects], of_folds=False)
        draws = sample.draws(settings.n_bootstrap, [settings.seed]) if p[term].min() <= ALPHA else None
        peaks[term] = describe_curve(sample.mean, draws, times)["peak_ms"]
    order: Any = order_table(peaks, 1000 * sample_spacing(times))["p"].max()
    return group.assign(
        p=(("term", "time"), list(p.values())),
        peak_ms=(("term", "bound"), [[each.value, each.low, each.high] for each in peaks.values()]),
        p_order=order,
    ).assign_coords(bound=["value", "low", "high"])


def _names(features: Sequence[Feature]) -> pd.Index:
    return pd.Index([feature.name for feature in features], name="feature", dtype=object)
