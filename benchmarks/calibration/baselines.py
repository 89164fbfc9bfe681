"""Calibration of RSA's tests where noise alone has structure that subjects and halves share.

The images of a run share the noise in its baseline. And objects with fewer images are noisier, which centring
the voxels passes on to the other objects.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.calibration.cells import Cell, Measure
from brainlayers.matching.patterns import run_overlap
from brainlayers.numerics.rdms.distances import average_objects, correlation_rdm, layer_rdms, untied_rdm
from brainlayers.numerics.rdms.permutation import draw_orders, permutation_p
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.numerics.weighting.ceilings import ceiling_p, ranks_beyond_runs
from brainlayers.numerics.weighting.ridge import ChannelRidge, draw_splits
from brainlayers.numerics.weighting.weighted import permuted_fits

_CEILING = "The ceiling is above zero, beside the baselines of runs"
_FIT = "A reweighted model fits, beside the baselines of runs"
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
    # Fixed after the method, and before its first run.
    Design(40, 3, 8, 2, uneven=True),
)


def cells(n_sets: int = 400) -> list[Cell]:
    return [cell for design in DESIGNS for cell in design_cells(design, n_sets)]


def design_cells(design: Design, n_sets: int) -> list[Cell]:
    found = []
    signals: dict[Measure, float] = {"false positives": 0.0, "power": 0.3}
    for measure, signal in signals.items():
        hits: Counter[tuple[str, str]] = Counter()
        for seed in range(n_sets):
            hits.update({key: int(p <= ALPHA) for key, p in _p_values(design, signal, seed)})
        found += [Cell(test, str(design), measure, k, n_sets, method) for (test, method), k in hits.items()]
    return found


def _p_values(design: Design, signal: float, seed: int) -> Iterator[tuple[tuple[str, str], float]]:
    """By test and method."""
    rng, n = np.random.default_rng([seed, DESIGNS.index(design)]), design.n_objects
    # The tie grows against the noise with the number of voxels.
    n_voxels = 600 if design.uneven else 60
    object_of = np.repeat(np.arange(n), np.where(design.uneven & (np.arange(n) % 2 == 0), 1, design.n_views))
    shown = rng.permutation(len(object_of)) % design.n_sets == np.arange(design.n_sets)[:, None]
    code = rng.normal(size=(n, 3))[object_of]
    n_rdms = max(design.n_subjects, 2)
    responses = signal * code @ rng.normal(size=(3, n_voxels)) + rng.normal(
        size=(n_rdms, len(code), n_voxels)
    )
    responses += shown.T @ rng.normal(0, _BASELINE_SD, (n_rdms, design.n_sets, n_voxels))
    patterns = [average_objects(own, object_of, n) for own in responses]
    overlap = run_overlap(shown, object_of, n)[None]
    # The layer also tells which runs an image was in, as it would if each run held one category.
    units = np.hstack([code, shown.T]) @ rng.normal(size=(3 + design.n_sets, 24)) + rng.normal(
        size=(len(code), 24)
    )
    layer = layer_rdms([units.reshape(-1, 8, 3)], object_of)
    ridge = ChannelRidge(layer.channels, draw_splits(n, 5, 1, seed), layer.plain)
    cases = {
        "default": (np.array([untied_rdm(own, overlap[0]) for own in patterns]), overlap),
        "runs ignored": (np.array([untied_rdm(own) for own in patterns]), None),
        "centring's tie ignored": (np.array([correlation_rdm(p, centre=True) for p in patterns]), overlap),
    }
    brains = [ranks_beyond_runs(rdms[: design.n_subjects], own) for rdms, own in cases.values()]
    fits = permutation_p(permuted_fits(ridge, brains, draw_orders(np.zeros(n), 99, seed)))
    for (method, (rdms, own)), p in zip(cases.items(), fits, strict=True):
        yield (_CEILING, method), ceiling_p(rdms[: design.n_subjects], rdms[:, None], 99, seed, own)
        yield (_FIT, method), p
