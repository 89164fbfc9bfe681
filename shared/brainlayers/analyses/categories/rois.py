"""Decoding categories from each ROI of a study."""

import numpy as np
import pandas as pd

from brainlayers.analyses.categories.decoding import Outcome, Undecodable, decode
from brainlayers.analyses.categories.design import CategoryDesign, make_design
from brainlayers.analyses.categories.results import Results
from brainlayers.analyses.categories.samples import decodable, recorded_in, roi_samples, shown_in_runs
from brainlayers.analyses.categories.settings import CategorySettings, Units
from brainlayers.core.arrays import Array
from brainlayers.numerics.baselines import runs_go_with_categories, shared_baselines
from brainlayers.runtime.parallel import spread
from brainlayers.study.files.stimuli import require_listed
from brainlayers.study.response_store import ResponseStore


def decode_rois(
    responses: ResponseStore, stimuli: pd.DataFrame, settings: CategorySettings, *, shuffle: bool = False
) -> Results:
    """`stimuli` is the table of `read_categories`."""
    patterns = {roi: responses.patterns(roi) for roi in responses.rois}
    shown = {name for roi in patterns.values() for data in roi.values() for name in data["stimulus"].values}
    require_listed(shown, stimuli.index)
    stimuli = stimuli.loc[sorted(shown)]
    units = _units(stimuli, settings)
    results = Results("ROI", units, responses.attrs.get("methods", ""), list(responses.attrs["notes"]))
    stimuli = decodable(stimuli, units, results.notes)

    tables = {}
    for roi, subjects in patterns.items():
        found = roi_samples(subjects, units, pool=settings.pool_subjects)
        if found:
            tables[roi] = {
                subject: table[table.index.isin(stimuli.index, level="stimulus")]
                for subject, table in found.items()
            }
        else:
            lack = "has no repeats to hold out" if subjects else "is given as RDMs, not as responses"
            results.notes.append(f"{roi} is left out: it {lack}.")
    if not tables or stimuli["category"].nunique() < 2:
        results.notes.append("Decoding needs responses to two categories, each with several objects or runs.")
        return results

    first, *others = (table.index for found in tables.values() for table in found.values())
    index = first.append(others).unique()
    samples = stimuli.loc[index.get_level_values("stimulus")].set_index(index)
    baselines: dict[str, dict[str, Array]] = {roi: {} for roi in tables}
    runs = []
    for roi, found in tables.items():
        confounded = []
        for subject, table in found.items():
            own = samples.loc[table.index]
            if units == "runs":
                runs.append(recorded_in(patterns[roi], subject, table.index))
                confounded.append(own["category"].groupby(runs[-1]).nunique().max() == 1)
            elif len(own) and (in_runs := shown_in_runs(patterns[roi], subject, table.index)):
                object_of = pd.factorize(own["object"])[0]
                confounded += [runs_go_with_categories(each, object_of, own["category"]) for each in in_runs]
                if settings.protocol != "paper":
                    baselines[roi][subject] = shared_baselines(np.vstack(in_runs), object_of)
        if any(confounded):
            results.confounded.append(roi)
    if runs:
        samples["recorded_in"] = pd.concat(runs).groupby(level=index.names).first()
    design = make_design(samples, units, settings, shuffle=shuffle)
    jobs = [(roi, found, baselines[roi], design, settings.c) for roi, found in tables.items()]
    results.categories = design.categories
    for roi, (outcomes, notes) in zip(tables, spread(_decode_roi, jobs, "Decoding ROIs"), strict=True):
        results.notes += notes
        if outcomes:
            results.outcomes[roi] = sum(outcomes[1:], outcomes[0])
    return results


def _units(stimuli: pd.DataFrame, settings: CategorySettings) -> Units:
    if settings.units == "auto":
        has_several_objects = stimuli.groupby("category")["object"].nunique() > 1
        return "objects" if has_several_objects.sum() > 1 else "runs"
    return settings.units


def _decode_roi(
    job: tuple[str, dict[str, pd.DataFrame], dict[str, Array], CategoryDesign, float],
) -> tuple[list[Outcome], list[str]]:
    roi, tables, baselines, design, c = job
    outcomes, notes = [], []
    for subject, table in tables.items():
        try:
            outcomes.append(decode([table.to_numpy(float)], table.index, design, c, baselines.get(subject)))
        except Undecodable as reason:
            notes.append(f"{roi} of {subject} is left out: {reason}.")
    return outcomes, notes
