"""From the RDMs and responses in a study folder to the response store."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from brainlayers.core.errors import InputError, listing
from brainlayers.core.store import write_store
from brainlayers.numerics.rdms.distances import varies
from brainlayers.study.files.parts import Part
from brainlayers.study.given.files import Given, GivenRdms, read_given
from brainlayers.study.patterns import from_repeats, from_runs, usable
from brainlayers.study.response_store import KIND, describe_rois, write_patterns, write_rdms


def import_responses(part: Part, out: Path) -> None:
    given = read_given(part.folder)
    notes = [f"Not read, for their names or formats: {listing(given.unread)}."] if given.unread else []
    with write_store(out, KIND, [part]) as store:
        for roi, data in _usable_rois(given, part.folder, notes):
            if isinstance(data, dict):
                write_patterns(store, roi, data)
            else:
                write_rdms(store, roi, data)
        store.attrs["notes"] = notes
        describe_rois(store, given.rois)


def usable_stimuli(folder: Path) -> dict[str, dict[str, list[str]]]:
    """By ROI and subject, the stimuli that have responses; an ROI of RDMs has no subjects here.

    It refuses whatever `import_responses` would, and writes nothing.
    """
    return {
        roi: {s: list(own["stimulus"].values) for s, own in data.items()} if isinstance(data, dict) else {}
        for roi, data in _usable_rois(read_given(folder), folder, [])
    }


def _usable_rois(
    given: Given, folder: Path, notes: list[str]
) -> Iterator[tuple[str, xr.DataArray | dict[str, xr.Dataset]]]:
    found = False
    for roi, rdms in given.rdms.items():
        if (labelled := _usable_rdms(rdms, roi, notes)) is not None:
            found = True
            yield roi, labelled
    for roi, subjects in given.responses.items():
        patterns = {}
        for subject, own in subjects.items():
            if own.runs is None:
                data = from_repeats(own.values, own.stimuli)
            else:
                data = from_runs(own.values, own.runs, own.stimuli)
                if "halves" not in data and own.values.shape[2] > 1:
                    notes.append(f"{roi} of {subject} has no halves: no stimulus is repeated across runs.")
            if (kept := usable(data, f"{roi} of {subject}", notes)) is not None:
                patterns[subject] = kept
        if patterns:
            found = True
            yield roi, patterns
    if not found:
        raise InputError(f"{folder} has no ROI with usable data.", *notes)


def _usable_rdms(given: GivenRdms, roi: str, notes: list[str]) -> xr.DataArray | None:
    """One RDM for each subject, in order of stimulus ID, less the subjects and stimuli that have no data."""
    if given.were_similarities:
        notes.append(f"{roi}: the matrices held similarities, and were subtracted from the highest possible.")
    diagonal = np.eye(len(given.stimuli), dtype=bool)
    rdms = xr.DataArray(
        np.where(diagonal, np.nan, given.values),
        {"subject": given.subjects, "stimulus": given.stimuli, "other_stimulus": given.stimuli},
    )
    if len(set(given.subjects)) < len(given.subjects):
        # Sessions of one person are not independent subjects.
        over = f" over {listing(given.repeated_over)}" if given.repeated_over else ""
        hint = " To follow them over time, give them as time_rdms." if "time" in over.lower() else ""
        notes.append(f"{roi}: RDMs of the same subject were averaged{over}.{hint}")
        rdms = rdms.groupby("subject").mean()
    varying = varies(rdms.values.reshape(len(rdms), -1))
    if not varying.all():
        flat = listing(rdms["subject"].values[~varying])
        notes.append(f"{roi} of {flat} is left out: the RDM is constant or NaN.")
    if not varying.any():
        return None
    rdms = rdms[varying]
    known = ~np.isnan(rdms.values)
    shown = known.any(axis=(0, 1))
    if not shown.all():
        notes.append(f"{roi}: no RDM has values for {listing(rdms['stimulus'].values[~shown])}.")
    if n_missing := np.count_nonzero(~(known | diagonal)[:, shown][:, :, shown]) // 2:
        notes.append(f"{roi}: {n_missing} dissimilarities are NaN, and take no part in comparisons.")
    return rdms.where(~diagonal, 0)[:, shown, shown].sortby(["subject", "stimulus", "other_stimulus"])
