"""Loading a run's volumes, and removing what must go before its slices are resampled."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.core.limits import require_memory
from brainlayers.fmri import artefacts
from brainlayers.fmri.bids import reading_nifti
from brainlayers.fmri.bold_settings import PreprocessSettings
from brainlayers.fmri.design import nuisance_basis
from brainlayers.fmri.runs import Run

_PHYSIO_SLACK = 2.0  # Seconds of a run that a physio file may miss, at either end.


@dataclass
class Scan:
    volumes: Array
    """time × x × y × z, finite."""
    sound: Array
    """x × y × z: whether the voxel was neither constant nor ever NaN."""
    digest: str
    """Equal for copies of one run."""
    rates: dict[str, float] = field(default_factory=dict)
    """Cycles a minute of each trace that was removed."""
    notes: list[str] = field(default_factory=list)


def clean_scan(run: Run, settings: PreprocessSettings) -> Scan:
    scan = _load(run)
    _remove_physiology(scan, run)
    scan.volumes = np.ascontiguousarray(scan.volumes)
    if settings.notch and not run.file.preprocessed:
        _remove_flicker(scan, run)
    return scan


def working_bytes(run: Run) -> float:
    """The memory that preprocessing a run takes."""
    return 16 * float(np.prod(run.image.shape, dtype=float))


def _load(run: Run) -> Scan:
    """The volumes stay in the file's order for now, in which a slice lies in one piece."""
    require_memory(working_bytes(run), str(run.file.path), "Crop or split the run.")
    with reading_nifti(run.file.path):
        volumes = np.moveaxis(run.image.get_fdata(dtype=np.float32, caching="unchanged"), 3, 0)
    low, high = volumes.min(axis=0), volumes.max(axis=0)
    whole = np.isfinite(low) & np.isfinite(high)
    if not whole.all():
        # Holding a broken voxel at its mean keeps interpolation from spreading spikes to its neighbours.
        broken = volumes[:, ~whole]
        finite = np.isfinite(broken)
        volumes[:, ~whole] = broken.sum(axis=0, where=finite) / np.maximum(finite.sum(axis=0), 1)
    sound = whole & (high > low)
    if not sound.any() or not volumes.mean() > 0.01 * np.abs(volumes[0]).mean():
        raise InputError(
            f"{run.file.path} is constant or has had its mean removed. Give the scanner's intensities."
        )
    return Scan(volumes, sound, hashlib.sha256(volumes[:2].tobytes()).hexdigest())


def _remove_physiology(scan: Scan, run: Run) -> None:
    """RETROICOR, slice by slice, with whichever traces the run has."""
    times = run.slice_times[:, None] + run.tr * np.arange(len(scan.volumes))
    phases = []
    for file in run.physio:
        for kind in sorted(set(artefacts.PERIODS) & set(file.columns)):
            trace, clock = file.trace(kind), times - file.start
            seconds = len(trace) / file.frequency
            if clock.min() < -_PHYSIO_SLACK or clock.max() > seconds + _PHYSIO_SLACK:
                scan.notes.append(f"The {kind} trace does not cover the run, and was not used.")
                continue
            cycles = artefacts.find_cycles(trace, file.frequency, kind)
            if len(cycles) < max(3, seconds / artefacts.PERIODS[kind][1]):
                scan.notes.append(f"The {kind} trace has too few cycles, and was not used.")
                continue
            scan.rates[kind] = artefacts.cycles_per_minute(cycles)
            phases.append(
                artefacts.cardiac_phase(cycles, clock)
                if kind == "cardiac"
                else artefacts.respiratory_phase(trace, file.frequency, clock)
            )
    if phases:
        drift = nuisance_basis(len(scan.volumes), run.tr)
        slices = np.moveaxis(scan.volumes, run.slice_axis + 1, 0).swapaxes(2, 3)
        for plane, phase in zip(slices, np.stack(phases, axis=1), strict=True):
            plane[:] = artefacts.retroicor(plane.reshape(len(plane), -1), phase, drift).reshape(plane.shape)


def _remove_flicker(scan: Scan, run: Run) -> None:
    series = scan.volumes.reshape(len(scan.volumes), -1)
    scan.volumes = artefacts.notch(series, nuisance_basis(len(series), run.tr)).reshape(scan.volumes.shape)
