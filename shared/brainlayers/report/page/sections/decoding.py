"""When each feature can be decoded from M/EEG: the MEG paper's Figures 3 (right) and 4."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from brainlayers.core.store import Store
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.report.page import decoding_figures as figures
from brainlayers.report.page.parts import Section, Table, stored_tables
from brainlayers.report.page.style import in_words, joined, p_text

_UNITS = {
    "run": "whole runs",
    "block": "whole blocks",
    "stretch": "whole stretches of like trials",
    "image": "whole images or objects",
    "trial": "trials, stratified by class",
}
_LAST_TABLES = {
    "subjects": "Each subject's scores and latencies, with 95% intervals from its folds.",
    "quality": "What preprocessing found in each subject.",
}


def build(store: Store) -> Section:
    features, subjects, order = store.table("features"), store.table("subjects"), store.table("order")
    curves = store.read("stimulus")
    regression = store.read("regression") if "regression" in store else None
    images = store.table("images") if "images" in store else pd.DataFrame(columns=["feature", "held_out"])
    eyes = store.table("eye_control") if "eye_control" in store else None
    findings = [
        *_decodable(features, images, store.attrs),
        *([] if eyes is None else _eye_control(features, eyes)),
        *_order(order),
        *(_linear_or_categorical(regression) if regression else []),
        *_shapes(features),
        *_before_the_stimulus(features),
    ]
    methods = _methods(store, subjects, images, regression)
    exclusions = [*store.attrs["exclusions"], *_below_minimum(subjects, store.attrs)]
    section = Section("Decoding over time", findings, [], exclusions, methods)
    section.blocks += [
        figures.time_courses(curves, features),
        Table("features", features, "Each feature's scores and latencies, with 95% intervals."),
        figures.matrices(store.read("generalization"), features),
    ]
    if len(images):
        caption = "The features of the images: how many were shown, and the p-value from permuting them."
        section.blocks.append(Table("images", images, caption))
    if eyes is not None:
        caption = "Decoding from the eye channels alone, and from the sensors with those regressed out."
        section.blocks += [figures.eye_control(store), Table("eye_control", eyes, caption)]
    if (features["p"] <= ALPHA).sum() > 1:
        section.blocks.append(figures.sequence(curves, features, subjects))
    if len(order):
        caption = "Which feature comes first, and by how much. Holm-corrected over the pairs of each latency."
        section.blocks.append(Table("order", order, caption))
    if regression:
        section.blocks.append(figures.regression(regression))
    if "response" in store:
        section.blocks.append(figures.response_locked(store.read("response")))
    if (r2 := store.read("correlations")["r2"]).count() > len(features):
        section.blocks.append(figures.correlations(r2))
    section.blocks += stored_tables(store, _LAST_TABLES)
    return section


def _decodable(features: pd.DataFrame, images: pd.DataFrame, attrs: dict[str, Any]) -> list[str]:
    n_subjects, needed = attrs["n_subjects"], attrs["minimum"]["subjects"]
    found = features[features["p"] <= ALPHA].sort_values("peak_ms", kind="stable")
    peaks = {
        row["feature"]: _peak(row, row["peak_ms"], row["peak_score"], row["p"])
        for row in found.to_dict("records")
    }
    few = [name for name in peaks if name in set(images["feature"][~images["held_out"].astype(bool)])]
    apart = [peaks.pop(name) for name in few]
    who = (
        "this one subject" if n_subjects == 1 else f"{'these ' * (n_subjects < needed)}{n_subjects} subjects"
    )
    sentences = []
    if peaks:
        sentences.append(f"In {who}, decoding is above chance and peaks for {in_words(peaks.values())}.")
    if apart:
        why = "Too few images were shown to hold some out"
        if attrs["decode_meg"]["folds"] == "stratified":
            why = "Stratified folds hold no images out"
        sentences.append(
            f"In {who}, decoding tells these images apart, as grouped by {in_words(apart)}. {why}, so any "
            "other grouping of them might do as well."
        )
    if missed := list(features["feature"][features["p"] > ALPHA]):
        sentences.append(f"In {who}, decoding is not significantly above chance for {in_words(missed)}.")
    if untested := list(features["feature"][features["p"].isna()]):
        sentences.append(f"There is no valid test for {in_words(untested)}; the exclusions say why.")
    return sentences


def _peak(row: Mapping[Hashable, Any], ms: float, score: float, p: float) -> str:
    tested = "not tested" if np.isnan(p) else p_text(p)
    return f"{row['feature']} at {ms:.0f} ms ({row['measure']} {score:.2f}, {tested})"


def _eye_control(features: pd.DataFrame, eyes: pd.DataFrame) -> list[str]:
    """What the eye channels explain of each feature that the sensors decode."""
    rows = features[features["p"] <= ALPHA].merge(eyes, on="feature").to_dict("records")
    sentences, clear = [], [row["feature"] for row in rows if row["eyes_p"] > ALPHA]
    for row in (row for row in rows if row["feature"] not in clear):
        alone = _peak(row, row["eyes_ms"], row["eyes_score"], row["eyes_p"])
        left = f"{row['measure']} {row['without_eyes_score']:.2f}, from {row['peak_score']:.2f}"
        if np.isnan(row["eyes_p"]):
            sentences.append(f"The eye channels alone give {alone}, and regressing them out leaves {left}.")
        elif row["without_eyes_p"] <= ALPHA:
            sentences.append(
                f"The eye channels alone decode {alone}, so eye movements may explain part of it. With them "
                f"regressed out, the sensors still decode it ({left})."
            )
        else:
            sentences.append(
                f"The eye channels alone decode {alone}, and eye movements may explain all of it: with them "
                f"regressed out, the sensors no longer do ({left})."
            )
    if clear:
        sentences.append(f"As a control, the eye channels alone do not decode {in_words(clear)}.")
    return sentences


def _order(order: pd.DataFrame) -> list[str]:
    if order.empty:
        return []
    sure = order[order["p"] <= ALPHA]
    if sure.empty:
        return ["No feature begins or peaks reliably before another."]
    sentences = []
    for latency, verb in (("peak", "peaks"), ("onset", "begins")):
        pairs, tested = sure[sure["latency"] == latency], np.sum(order["latency"] == latency)
        if len(pairs):
            first = pairs["first"].iloc[0]
            later = in_words(pairs["second"][pairs["first"] == first])
            count = f" ({len(pairs)} of {tested} pairs of {latency}s differ reliably)" if tested > 1 else ""
            sentences.append(f"The decoding of {first} {verb} before that of {later}{count}.")
    return sentences


def _linear_or_categorical(regression: xr.Dataset) -> list[str]:
    category, evidence = regression.attrs["category"], regression.attrs["evidence"]
    p, peaks = regression["p"].min("time").to_series(), regression["peak_ms"].sel(bound="value").to_series()
    names = {"linear": f"linear in {evidence}", "categorical": "categorical"}
    terms = [
        f"{names[str(term)]} at {peak:.0f} ms ({p_text(p[term])})"
        for term, peak in peaks[p <= ALPHA].sort_values().items()
    ]
    if len(terms) < 2:
        return [f"The code for {category} is most clearly {term}." for term in terms]
    p_order = float(regression["p_order"])
    verdict = "the order is reliable" if p_order <= ALPHA else "the order is uncertain"
    return [f"The code for {category} is most {terms[0]} and most {terms[1]}; {verdict} ({p_text(p_order)})."]


def _shapes(features: pd.DataFrame) -> list[str]:
    shapes = {
        "closer to diagonal (a changing code)": features["feature"][features["squareness_high"] < 0.5],
        "closer to square (a lasting code)": features["feature"][features["squareness_low"] > 0.5],
    }
    parts = [f"{shape} for {in_words(names)}" for shape, names in shapes.items() if len(names)]
    return [f"Generalization over time is {', and '.join(parts)}."] if parts else []


def _before_the_stimulus(features: pd.DataFrame) -> list[str]:
    leaks = features[features["p_baseline"] <= ALPHA].to_dict("records")
    scores = [f"{row['feature']} ({row['baseline_score']:.2f})" for row in leaks]
    warning = (
        f"Decoding is above chance before the stimulus for {in_words(scores)}. A high-pass filter, slow "
        "drift or a predictable order of trials can cause that, and would bias the onsets too."
    )
    return [warning] if leaks else []


def _below_minimum(subjects: pd.DataFrame, attrs: dict[str, Any]) -> list[str]:
    minimum, sentences = attrs["minimum"], []
    if attrs["n_subjects"] < minimum["subjects"]:
        sentences.append(
            f"Tests of generalization, of squareness and of linear against categorical codes need "
            f"{minimum['subjects']} subjects, and this study has {attrs['n_subjects']}."
        )
    if lacking := list(subjects["feature"][subjects["peak_ms_low"].isna()].unique()):
        sentences.append(
            f"Not every subject has intervals for {in_words(lacking)}. They need {minimum['folds']} folds, "
            "and labels that either vary from trial to trial or have every class in each run or block."
        )
    return sentences


def _methods(
    store: Store, subjects: pd.DataFrame, images: pd.DataFrame, regression: xr.Dataset | None
) -> str:
    decode, summary = store.attrs["decode_meg"], store.settings["summarise_decoding"]
    group = store.attrs["n_subjects"] >= store.attrs["minimum"]["subjects"]
    held_out = in_words(
        [
            " together with ".join(_UNITS[part] for part in unit.split(" and "))
            for unit in subjects["held_out"].unique()
        ]
    )
    permuted = list(images["feature"][images["held_out"].astype(bool)])
    steps = store.attrs["preprocessing"]
    n_flips = min(summary["n_permutations"], 2 ** store.attrs["n_subjects"])
    test = (
        "Scores were tested against chance by one-sided cluster-mass tests over subjects (Maris and "
        f"Oostenveld 2007), with {n_flips:,} sign flips"
        + " after allowing for the scores' skew"
        * summary["allow_for_skew"]
        if group
        else f"Decodability was tested by permuting the labels {summary['n_label_permutations']:,} times and "
        "refitting a ridge decoder, against its maximum over time; this holds for the subjects recorded only"
    )
    sentences = [
        f"Preprocessing: {'; '.join(steps)}." if steps else "",
        "At each time sample, a linear decoder was trained on all sensors, z-scored within the training "
        "folds, and tested at every time sample (King and Dehaene 2014). Classes were decoded by logistic "
        f"regression (C = {decode['c']:g}) and scored by AUC, and amounts by ridge regression (alpha = "
        f"{decode['alpha']:g}) and Spearman's r.",
        f"Up to {subjects['n_folds'].max()} folds held out {held_out}.",
        f"{test}.",
        "P-values were corrected over features by the step-down maximum (Westfall and Young 1993)."
        if summary["correct_over_features"]
        else "P-values were not corrected for the number of features.",
        f"The features of the images ({in_words(permuted)}) were scored on images that the decoder had not "
        f"seen. They also had to pass a test of {summary['n_label_permutations']:,} permutations of the "
        "images' labels, alike in all subjects, which is corrected as a family of its own. Their intervals "
        "hold for the images shown."
        if permuted
        else "",
        "The eye channels were left out of the sensors, and decoded in the same way as a control."
        if "eye_control" in store
        else "No eye channels were found, so there is no control for eye movements.",
        "The onset is the time at which the score reaches half its peak."
        if summary["onset"] == "half_peak"
        else "The group's onset is its first significant sample, and a subject's the time to half its peak.",
        f"Intervals and tests of order come from {summary['n_bootstrap']:,} draws of a multiplier bootstrap "
        f"over {'subjects' if group else 'folds'}.",
        f"The held-out {decode['predictions'].replace('_', '-')} of {regression.attrs['category']} were "
        f"regressed on {regression.attrs['evidence']} and on the category together."
        if regression
        else "",
    ]
    return joined(sentences)
