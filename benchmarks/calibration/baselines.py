"""Calibration of RSA's tests where noise alone has structure that subjects and halves share.

The images of a run share the noise in its baseline. And objects with fewer images are noisier, which centring
the voxels passes on to the other objects.
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.calibration.cells import Cell, Measure
from brainlayers.rsa.ceilings import ceiling_p
from brainlayers.rsa.patterns import run_overlap
from brainlayers.rsa.rdms import average_objects, correlation_rdm, untied_rdm
from brainlayers.stats.significance import ALPHA

_TEST = "The ceiling is above zero, beside the baselines of runs"
_METHODS = ("default", "runs ignored", "centring's tie ignored")
_BASELINE_SD = 0.3


@dataclass(frozen=True)
class Design:
    """Every subject and half has the same sets of images in its runs."""

    n_objects: int
    n_views: int
    n_sets: int
    n_subjects: int
    uneven: bool = False
    """Every other object has a single image."""

    def __str__(self) -> str:
        subjects = f"{self.n_subjects} subject{'s' * (self.n_subjects > 1)}"
        views = f"{'1 or ' * self.uneven}{self.n_views}"
        return f"{self.n_objects} objects × {views} images in {self.n_sets} sets of runs, {subjects}"


DESIGNS = (
    Design(24, 2, 4, 1),
    Design(48, 1, 12, 1),
    Design(64, 5, 4, 1),
    Design(24, 2, 4, 4),
    Design(16, 6, 1, 1, uneven=True),
    Design(30, 4, 3, 5, uneven=True),
)


def cells(n_sets: int = 400) -> list[Cell]:
    return [cell for design in DESIGNS for cell in design_cells(design, n_sets)]


def design_cells(design: Design, n_sets: int) -> list[Cell]:
    found = []
    signals: dict[Measure, float] = {"false positives": 0.0, "power": 0.3}
    for measure, signal in signals.items():
        hits = np.sum([_passes(design, signal, seed) for seed in range(n_sets)], axis=0).tolist()
        found += [
            Cell(_TEST, str(design), measure, k, n_sets, m) for m, k in zip(_METHODS, hits, strict=True)
        ]
    return found


def _passes(design: Design, signal: float, seed: int) -> list[bool]:
    """For each of `_METHODS`."""
    rng, n = np.random.default_rng([seed, DESIGNS.index(design)]), design.n_objects
    # The tie grows against the noise with the number of voxels.
    n_voxels = 600 if design.uneven else 60
    object_of = np.repeat(np.arange(n), np.where(design.uneven & (np.arange(n) % 2 == 0), 1, design.n_views))
    shown = rng.permutation(len(object_of)) % design.n_sets == np.arange(design.n_sets)[:, None]
    tuning = signal * rng.normal(size=(n, 3)) @ rng.normal(size=(3, n_voxels))
    n_rdms = max(design.n_subjects, 2)
    responses = tuning[object_of] + rng.normal(size=(n_rdms, len(object_of), n_voxels))
    responses += shown.T @ rng.normal(0, _BASELINE_SD, (n_rdms, design.n_sets, n_voxels))
    patterns = [average_objects(own, object_of, n) for own in responses]
    untied = np.array([untied_rdm(own) for own in patterns])
    tied = np.array([correlation_rdm(own, centre=True) for own in patterns])
    overlap = run_overlap(shown, object_of, n, untied=True)[None]
    return [
        ceiling_p(rdms[: design.n_subjects], rdms[:, None], 199, seed, own) <= ALPHA
        for rdms, own in [(untied, overlap), (untied, None), (tied, overlap)]
    ]
