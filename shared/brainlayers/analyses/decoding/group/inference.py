"""The tests of a study's decoding, each corrected over time and features."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.analyses.decoding.group.cohort import CohortFeature
from brainlayers.analyses.decoding.group.image_permutation import image_orders, image_scores, over_images
from brainlayers.analyses.decoding.group.settings import SummarySettings
from brainlayers.analyses.decoding.signals import read_signal
from brainlayers.core.arrays import Array
from brainlayers.meg.epoch_store import EpochStore
from brainlayers.meg.labels.images import constant_within
from brainlayers.numerics.courses.estimates import Estimate
from brainlayers.numerics.courses.permutation import label_orders, max_over_time, permuted_scores
from brainlayers.numerics.decoder.folds import label_codes
from brainlayers.numerics.decoder.targets import to_target
from brainlayers.numerics.stats.clusters import cluster_masses, less_skew_bias, sign_flips
from brainlayers.numerics.stats.latency import order_p
from brainlayers.numerics.stats.significance import MIN_SUBJECTS, MaxTest, holm, joint_p
from brainlayers.runtime.progress import progress


def p_over_time(
    features: Sequence[CohortFeature], epochs: Sequence[EpochStore], settings: SummarySettings
) -> dict[str, Array]:
    """A p-value per time for each feature; NaN if it cannot be tested. `epochs` has every subject.

    It takes the images as given. `p_over_images` is the test over them.
    """
    testable = [feature for feature in features if not feature.obstacle(len(epochs))]
    by_runs: dict[str, MaxTest] = {}
    if len(epochs) >= MIN_SUBJECTS:
        flips = sign_flips(len(epochs), settings.n_permutations, settings.seed)
        tests = {f.name: _clusters(f.mean_effects(), flips[:, list(f.subjects)], settings) for f in testable}
    else:
        permuted = [
            _permute([feature for feature in testable if place in feature.subjects], place, own, settings)
            for place, own in enumerate(epochs)
        ]
        tests = {f.name: max_over_time([permuted[place][f.name] for place in f.subjects]) for f in testable}
        by_runs = {f.name: test for f in testable if (test := _permute_runs(f, epochs, settings))}
    p = at_least(corrected(tests, settings), corrected(by_runs, settings))
    return {f.name: np.full(len(f.times), np.nan) for f in features} | p


def p_over_images(
    features: Sequence[CohortFeature], epochs: Sequence[EpochStore], settings: SummarySettings
) -> dict[str, Array]:
    """A p-value per time for each feature of the images that has enough of them, from permuting images."""
    tested = [feature for feature in features if feature.new_images]
    # Each feature has permutations of its own. Shared ones would make their null labels too alike.
    orders = {
        f.name: image_orders(
            list(f.by_image.values()), settings.n_label_permutations, [settings.seed, *f.name.encode()]
        )
        for f in tested
    }
    scores: dict[str, list[Array]] = {feature.name: [] for feature in tested}
    for place in progress(sorted({place for f in tested for place in f.by_image}), "Permuting images"):
        data = _on_times(read_signal(epochs[place], tested[0].lock), tested[0].times)
        for feature in (each for each in tested if place in each.by_image):
            store = feature.subjects[place]
            shown = _units(pd.Series(store.images), store.labels(feature.lock)[feature.name], data)
            own = image_scores(data.values, shown, feature.by_image[place], next(orders[feature.name]))
            scores[feature.name].append(own)
    return corrected({name: over_images(subjects) for name, subjects in scores.items()}, settings)


def at_least(p: Mapping[str, Array], further: Mapping[str, Array]) -> dict[str, Array]:
    """The larger p-value, for the features that must pass a `further` test too.

    A matrix of train × test times takes the further p-value of its training time.
    """
    return {name: np.maximum(own.T, further.get(name, 0)).T for name, own in p.items()}


def p_over_matrices(
    features: Sequence[CohortFeature], n_subjects: int, settings: SummarySettings
) -> dict[str, Array]:
    """A p-value per pair of times for each feature that enough subjects have."""
    flips = sign_flips(n_subjects, settings.n_permutations, settings.seed)
    tests = {
        feature.name: _clusters(feature.matrices(), flips[:, list(feature.subjects)], settings)
        for feature in progress(features, "Testing generalization")
        if n_subjects >= MIN_SUBJECTS and not feature.obstacle(n_subjects)
    }
    return corrected(tests, settings)


def corrected(tests: Mapping[str, MaxTest], settings: SummarySettings) -> dict[str, Array]:
    if settings.correct_over_features:
        return dict(zip(tests, joint_p(list(tests.values())), strict=True))
    return {name: test.p for name, test in tests.items()}


def p_above_chance(estimates: Sequence[Estimate]) -> Array:
    """Holm's one-sided p-values, from the draws of scores less chance. NaN for those without draws."""
    draws = [each.draws for each in estimates]
    return holm([np.nan if d is None else (np.sum(d <= 0) + 1) / (len(d) + 1) for d in draws])


def order_table(latencies: Mapping[str, Estimate], resolution: float) -> pd.DataFrame:
    """For each pair of latencies that have intervals: which comes first, by how many ms, and Holm's p."""
    ordered = sorted(latencies, key=lambda name: latencies[name].value)
    draws = {name: each for name in ordered if (each := latencies[name].draws) is not None}
    rows = [
        (a, b, latencies[b].value - latencies[a].value, order_p(draws[a], draws[b], resolution))
        for a, b in combinations(draws, 2)
    ]
    table = pd.DataFrame(rows, columns=["first", "second", "lead_ms", "p"]).astype({"lead_ms": float})
    return table.assign(p=holm(table["p"]))


def _clusters(effects: Array, flips: Array, settings: SummarySettings) -> MaxTest:
    return cluster_masses(less_skew_bias(effects) if settings.allow_for_skew else effects, flips)


def _permute(
    features: Sequence[CohortFeature], place: int, epochs: EpochStore, settings: SummarySettings
) -> dict[str, Array]:
    """One subject's `permuted_scores` of `features`, which share a lock and times."""
    if not features:
        return {}
    scores, lock = features[0].subjects[place], features[0].lock
    data, runs = _on_times(read_signal(epochs, lock), features[0].times), epochs.trials()["run"]
    table = scores.labels(lock).loc[data["trial"].values]
    by_trials: dict[tuple[int, ...], dict[str, tuple[Array, Array]]] = {}
    for name in (feature.name for feature in features):
        rng = np.random.default_rng([settings.seed, place])
        labels = table[name][to_target(table[name]).known]
        if scores.settings["decode_meg"]["folds"] == "stratified":
            # The trials may be sorted by class, and the test's folds are consecutive.
            labels = labels.sample(frac=1, random_state=rng)
        blocked = scores.decoded[lock][name].blocked
        orders = label_orders(runs.loc[labels.index].to_numpy(), blocked, settings.n_label_permutations, rng)
        by_trials.setdefault(tuple(labels.index), {})[name] = label_codes(to_target(labels)), orders
    found: dict[str, Array] = {}
    for trials, group in progress(by_trials.items(), f"Testing {epochs.subject}", len(by_trials)):
        rows = data.indexes["trial"].get_indexer(trials)
        found |= zip(group, permuted_scores(data.values, list(group.values()), rows), strict=True)
    return found


def _permute_runs(
    feature: CohortFeature, epochs: Sequence[EpochStore], settings: SummarySettings
) -> MaxTest | None:
    """For a feature that has one value in each run or block, the test that permutes it over those."""
    scores = []
    for (place, store), decoded in zip(feature.subjects.items(), feature.decoded, strict=True):
        column, trials = store.labels(feature.lock)[feature.name], epochs[place].trials()
        if decoded.constant_within and (whole := constant_within(column, trials)):
            data = _on_times(read_signal(epochs[place], feature.lock), feature.times)
            seed = [settings.seed, place, *feature.name.encode()]
            (orders,) = image_orders([whole[1]], settings.n_label_permutations, seed)
            scores.append(image_scores(data.values, _units(trials[whole[0]], column, data), whole[1], orders))
    return over_images(scores) if scores else None


def _units(units: pd.Series, column: pd.Series, data: xr.DataArray) -> Array:
    """The image or run of each trial of `data`, or missing where `column` is."""
    trials = data["trial"].values
    return units.loc[trials].where(to_target(column.loc[trials]).known).to_numpy()


def _on_times(data: xr.DataArray, times: Array) -> xr.DataArray:
    """Labels of times are rounded, and a subject may have more times than all share."""
    first = data.indexes["time"].get_indexer(pd.Index(times[:1]), method="nearest")[0]
    return data.isel(time=slice(first, first + len(times)))
