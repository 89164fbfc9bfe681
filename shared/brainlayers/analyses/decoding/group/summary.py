"""Summarising the decoding of a study's subjects in one store, which docs/decoding.md describes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from brainlayers.analyses.decoding.group import arrays as group_arrays
from brainlayers.analyses.decoding.group.cohort import CohortFeature, exclusions, line_up, require_features
from brainlayers.analyses.decoding.group.inference import (
    at_least,
    order_table,
    p_above_chance,
    p_over_images,
    p_over_matrices,
    p_over_time,
)
from brainlayers.analyses.decoding.group.settings import SummarySettings
from brainlayers.analyses.decoding.score_store import ScoreStore
from brainlayers.analyses.decoding.signals import Signal
from brainlayers.core.arrays import Array
from brainlayers.core.errors import listing
from brainlayers.core.store import StoreWriter
from brainlayers.core.trees import Metrics
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.numerics.courses.estimates import (
    MIN_FOLDS,
    Estimate,
    Sample,
    describe_curve,
    describe_matrices,
)
from brainlayers.numerics.stats.latency import after_event, peak_samples, sample_spacing
from brainlayers.numerics.stats.significance import ALPHA, MIN_SUBJECTS

_SUBJECT_DRAWS = 1000
_OTHER_SIGNALS: tuple[Signal, ...] = ("response", "eyes", "without_eyes")


def summarise(
    store: StoreWriter, scores: Sequence[ScoreStore], epochs: Sequence[EpochStore], settings: SummarySettings
) -> None:
    """Fill a `DecodingStore` from each subject's `scores` and `epochs`, given in the same order."""
    require_features(scores)
    features = line_up(scores, "stimulus")
    p, p_images = _test(features, epochs, settings)
    store.write("stimulus", group_arrays.curves(features, p))
    others = {lock: found for lock in _OTHER_SIGNALS if (found := line_up(scores, lock))}
    p_others = {lock: _test(found, epochs, settings)[0] for lock, found in others.items()}
    for lock, found in others.items():
        store.write(lock, group_arrays.curves(found, p_others[lock]))
    if "eyes" in others:
        store.write_table("eye_control", _eye_table(others, p_others))
    if any(feature.by_image for feature in features):
        store.write_table("images", _image_table(features, p_images))
    p_matrices = at_least(p_over_matrices(features, len(scores), settings), p_images)
    store.write("generalization", group_arrays.matrices(features, p_matrices))
    store.write("correlations", group_arrays.correlations(features, scores))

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
    )
    metrics = Metrics(store.attrs)
    for name, each in estimates.items():
        metrics.enter([name], **{key: (e.value, e.low, e.high) for key, e in each.items()}, p=p_after[name])
    if regression := group_arrays.regression(features, p_images, settings):
        store.write("regression", regression)


def _test(
    features: Sequence[CohortFeature], epochs: Sequence[EpochStore], settings: SummarySettings
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each feature's p-value per time; and that of the test over images alone, for those that have it."""
    p_images = p_over_images(features, epochs, settings)
    return at_least(p_over_time(features, epochs, settings), p_images), p_images


def _describe(feature: CohortFeature, p: Array, settings: SummarySettings) -> dict[str, Estimate]:
    """The group's estimates. A feature that was tested and not found has no onset."""
    sample = Sample.of(feature.effects(), any(each.folds_share_drift for each in feature.decoded))
    # Features of the same subjects share their draws, which pairs them. Their folds need not be the same.
    seed = [settings.seed, *(feature.name.encode() if sample.of_folds else feature.subjects)]
    found = describe_curve(sample, feature.times, settings.n_bootstrap, seed)
    after = after_event(feature.times)
    found["squareness"] = describe_matrices(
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
    features: Sequence[CohortFeature], estimates: Mapping[str, Mapping[str, Estimate]], p: Mapping[str, float]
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


def _image_table(features: Sequence[CohortFeature], p_images: Mapping[str, Array]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "feature": f.name,
            "n_images": f.n_images,
            "held_out": f.new_images,
            "p": p_images[f.name][after_event(f.times)].min() if f.new_images else np.nan,
        }
        for f in features
        if f.by_image
    )


def _eye_table(
    features: Mapping[Signal, Sequence[CohortFeature]], p: Mapping[Signal, Mapping[str, Array]]
) -> pd.DataFrame:
    """Each feature's peak and p-value from the eye channels alone, and from the sensors without them."""
    rows: dict[str, dict[str, object]] = {}
    for lock in _OTHER_SIGNALS[1:]:
        for f in features[lock]:
            mean = f.mean_effects().mean(axis=0)
            peak = peak_samples(mean, f.times)
            rows.setdefault(f.name, {"feature": f.name, "n_subjects": len(f.subjects)}).update(
                {
                    f"{lock}_score": mean[peak] + f.chance,
                    f"{lock}_ms": 1000 * f.times[peak],
                    f"{lock}_p": p[lock][f.name][after_event(f.times)].min(),
                }
            )
    return pd.DataFrame(list(rows.values()))


def _subject_table(features: Sequence[CohortFeature], settings: SummarySettings) -> pd.DataFrame:
    rows = []
    for feature in features:
        for store, decoded, folds in zip(
            feature.subjects.values(), feature.decoded, feature.effects(), strict=True
        ):
            sample = Sample.of([folds], decoded.folds_share_drift)
            found = describe_curve(sample, feature.times, _SUBJECT_DRAWS, [settings.seed])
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
