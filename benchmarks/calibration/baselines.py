"""Calibration of RSA's ceiling where the images of a run share the noise in its baseline."""

from dataclasses import dataclass

import numpy as np

from benchmarks.calibration.cells import Cell, Measure
from brainlayers.rsa.ceilings import ceiling_p
from brainlayers.rsa.patterns import run_overlap
from brainlayers.rsa.rdms import average_objects, correlation_rdm
from brainlayers.stats.significance import ALPHA

_TEST = "The ceiling is above zero, beside the baselines of runs"
_N_VOXELS, _BASELINE_SD = 60, 0.3


@dataclass(frozen=True)
class Design:
    """Every subject and half has the same sets of images in its runs."""

    n_objects: int
    n_views: int
    n_sets: int
    n_subjects: int

    def __str__(self) -> str:
        subjects = f"{self.n_subjects} subject{'s' * (self.n_subjects > 1)}"
        return f"{self.n_objects} objects × {self.n_views} images in {self.n_sets} sets of runs, {subjects}"


DESIGNS = (Design(24, 2, 4, 1), Design(48, 1, 12, 1), Design(64, 5, 4, 1), Design(24, 2, 4, 4))


def cells(n_sets: int = 400) -> list[Cell]:
    return [cell for design in DESIGNS for cell in design_cells(design, n_sets)]


def design_cells(design: Design, n_sets: int) -> list[Cell]:
    found = []
    signals: dict[Measure, float] = {"false positives": 0.0, "power": 0.3}
    for measure, signal in signals.items():
        known, ignored = np.sum([_passes(design, signal, seed) for seed in range(n_sets)], axis=0).tolist()
        found.append(Cell(_TEST, str(design), measure, known, n_sets))
        found.append(Cell(_TEST, str(design), measure, ignored, n_sets, "runs ignored"))
    return found


def _passes(design: Design, signal: float, seed: int) -> list[bool]:
    rng, n = np.random.default_rng([seed, DESIGNS.index(design)]), design.n_objects
    object_of = np.repeat(np.arange(n), design.n_views)
    shown = rng.permutation(len(object_of)) % design.n_sets == np.arange(design.n_sets)[:, None]
    tuning = signal * rng.normal(size=(n, 3)) @ rng.normal(size=(3, _N_VOXELS))
    n_rdms = max(design.n_subjects, 2)
    responses = tuning[object_of] + rng.normal(size=(n_rdms, len(object_of), _N_VOXELS))
    responses += shown.T @ rng.normal(0, _BASELINE_SD, (n_rdms, design.n_sets, _N_VOXELS))
    rdms = np.array([correlation_rdm(average_objects(own, object_of, n)) for own in responses])
    halves = rdms[:, None] if design.n_subjects == 1 else None
    overlaps = run_overlap(shown, object_of, n)[None], None
    return [ceiling_p(rdms[: design.n_subjects], halves, 199, seed, own) <= ALPHA for own in overlaps]
