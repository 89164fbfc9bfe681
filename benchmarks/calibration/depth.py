"""Calibration of preferred depth and of the orders built on it, on simulated hierarchies.

Each area or time reads a mixture of a network's layers. In the null all have one mixture, at different levels
of noise. A depth's target is that of the scores averaged over all data sets, in the least noisy area, and an
order's is that of such depths.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.calibration.cells import Cell
from brainlayers.core.arrays import Array
from brainlayers.numerics.depth.preferred import preferred_depth, time_windows
from brainlayers.numerics.rdms.distances import correlation_rdm
from brainlayers.numerics.rdms.scoring import bootstrap_scores, whole
from brainlayers.numerics.stats.bootstrap import object_counts
from brainlayers.numerics.stats.significance import ALPHA, MIN_SUBJECTS
from brainlayers.report.scorecard.orders import Stop, estimate_order, order_of

_UNITS = 16
_AREA_ORDER, _TIME_ORDER = "Layer order follows area order", "Layer order follows time"


@dataclass(frozen=True)
class Design:
    name: str
    n_objects: int
    subjects: tuple[range, ...]
    """Each area's or time's."""
    noise: tuple[float, ...]
    peak: float = 0.2
    """The depth that the null's mixture favours."""
    width: float = 0.35
    """Of the mixture. Where it is narrow and the layers share little, most layers score zero."""
    likeness: float = 0.7
    """The correlation of a layer's units with those of the one before."""
    n_layers: int = 4
    n_seeds: int = 1
    in_time: bool = False


def _course(n_times: int) -> tuple[float, ...]:
    """Noise relative to a response that rises fast and fades slowly."""
    times = np.linspace(0.15, 4.5, n_times)
    return tuple(0.8 / (times * np.exp(1 - times)))


DESIGNS = (
    Design("40 objects, 15 subjects, 2 areas", 40, (range(15),) * 2, (0.7, 2)),
    Design("20 objects, 6 subjects, 3 areas", 20, (range(6),) * 3, (1.5, 1, 0.5)),
    Design("60 objects, one RDM and 4 other subjects", 60, (range(1), range(1, 5)), (0.7, 2)),
    Design("40 objects, 6 subjects, most layers at zero", 40, (range(6),) * 2, (0.5, 2), 0, 0.1, 0, 6),
    Design("30 objects, 8 subjects, 2 times", 30, (range(8),) * 2, (0.6, 1.6), in_time=True),
    Design("24 objects, 5 subjects, 16 times", 24, (range(5),) * 16, _course(16), in_time=True),
)
# Committed before they were first run.
FRESH_DESIGNS = (
    Design("12 objects, 2 subjects, 2 areas", 12, (range(2),) * 2, (0.3, 0.8), 0.9),
    Design("30 objects, 5 and 12 other subjects", 30, (range(5), range(5, 17)), (1.8, 0.6), 0.8),
    Design(
        "30 objects, 5 areas that each lack some of 8 subjects",
        30,
        (range(8), range(6), range(1, 8), range(3, 8), range(7)),
        (0.5, 0.8, 1.1, 1.4, 1.7),
    ),
    Design("24 objects, 6 subjects, 3 seeds", 24, (range(6),) * 2, (0.5, 1.5), n_seeds=3),
    Design("50 objects, one RDM an area, 10 layers", 50, (range(1),) * 3, (0.4, 0.8, 1.2), 1, 0.2, 0.8, 10),
    Design("36 objects, 1 subject, 24 times", 36, (range(1),) * 24, _course(24), 0.7, in_time=True),
)


def cells(n_sets: int = 400) -> list[Cell]:
    return [cell for design in DESIGNS + FRESH_DESIGNS for cell in design_cells(design, n_sets)]


def design_cells(design: Design, n_sets: int) -> Iterator[Cell]:
    test, places = _TIME_ORDER if design.in_time else _AREA_ORDER, np.linspace(0, 1, design.n_layers)
    name = f"{design.name} (fresh)" if design in FRESH_DESIGNS else design.name
    n_levels = None if design.in_time else len(design.noise)
    for planted, count in ((False, n_sets), (True, n_sets // 2)):
        orders, intervals, profiles = [], [], []
        for seed in range(count):
            seeds = _scores(design, planted, seed)
            stops = [_stops(design, scores, places) for scores in seeds]
            orders.append(estimate_order(stops, n_levels))
            intervals += [stop.depth.interval for stop in stops[0]]
            profiles.append([[own[..., 0].mean(axis=1) for own in scores] for scores in seeds])
        weights = np.mean(profiles, axis=(0, 1)).clip(0)
        depths = weights @ places / weights.sum(axis=1)
        found = [order for order in orders if order]
        if planted:
            yield Cell(test, name, "power", sum(order.low > 0 for order in found), count)
            if not design.in_time or len(depths) == 2:
                covered = sum(order.low <= order_of([depths]) <= order.high for order in found)
                yield Cell("An order's interval", name, "coverage", covered, len(found))
        else:
            yield Cell(test, name, "false positives", sum(order.p <= ALPHA for order in found), count)
            if design.n_seeds == 1:
                target = depths[np.argmin(design.noise)]
                covered = sum(bool(low <= target <= high) for low, high in intervals)
                yield Cell("Preferred depth's interval", name, "coverage", covered, len(intervals))
    if not design.in_time:
        unrelated = (_scores(design, False, seed, related=False)[0][0] for seed in range(n_sets))
        given = sum(preferred_depth(scores, places, design.n_objects) is not None for scores in unrelated)
        yield Cell("An unrelated model has a preferred depth", name, "false positives", given, n_sets)


def _stops(design: Design, scores: list[Array], places: Array) -> list[Stop]:
    subjects = design.subjects
    if design.in_time:
        course = np.array(scores)
        means = course[..., 0].mean(axis=2).T
        # A threshold stands in for the cluster test: it too selects the times by their scores.
        windows = time_windows(means, means.max(axis=0) > 0.1)
        scores = [course[windows == window].mean(axis=0) for window in range(windows.max() + 1)]
    depths = (preferred_depth(own, places, design.n_objects) for own in scores)
    return [
        Stop(level, [f"{subject:02}" for subject in subjects[level]], depth)
        for level, depth in enumerate(depths)
        if depth
    ]


def _scores(design: Design, planted: bool, seed: int, *, related: bool = True) -> list[list[Array]]:
    """For each seed and each area or time, layers × subjects × (1 + samples)."""
    rng = np.random.default_rng([design.n_objects, len(design.noise), planted, seed])
    layers, n_levels = _network(design, rng), len(design.noise) if related else 1
    peaks = np.linspace(0.25, 0.75, n_levels) if planted else [design.peak] * n_levels
    shape = (max(own.stop for own in design.subjects), design.n_layers)
    habits, noise = rng.normal(size=shape), rng.standard_t(5, (shape[0], design.n_objects, layers[:, 0].size))
    brains = []
    for subjects, peak, level in zip(design.subjects, peaks, design.noise, strict=False):
        mixture = np.exp(-((np.linspace(0, 1, design.n_layers) - peak) ** 2) / (2 * design.width**2))
        # Subjects who are too few to generalise over differ only in noise.
        spread = 0.2 * (len(subjects) >= MIN_SUBJECTS)
        gains = mixture * np.exp(spread * (habits + rng.normal(size=shape)))
        carried = 0.7 * design.in_time
        noise = carried * noise + np.sqrt(1 - carried**2) * rng.standard_t(5, noise.shape)
        for subject in subjects:
            signal = np.hstack(list(layers * gains[subject, :, None, None])) / np.sqrt(np.mean(mixture**2))
            brains.append(correlation_rdm(signal + level * noise[subject], centre=True))
    layers = layers if related else _network(design, rng)
    # Seeds differ in how well each layer copies the network that drives the brain.
    blurs = rng.lognormal(-1, 0.5 * (design.n_seeds > 1), (design.n_seeds, design.n_layers, 1, 1))
    copies = np.concatenate(layers + blurs * rng.normal(size=(design.n_seeds, *layers.shape)))
    folds = [whole(correlation_rdm(layer, centre=True), np.array(brains)) for layer in copies]
    scores = bootstrap_scores(folds, object_counts(design.n_objects, 200, seed))
    ends = np.cumsum([len(subjects) for subjects in design.subjects[: n_levels - 1]], dtype=int)
    values = np.dstack([scores.by_subject, scores.resampled])
    return [np.split(own, ends, axis=1) for own in np.split(values, design.n_seeds)]


def _network(design: Design, rng: np.random.Generator) -> Array:
    """layers × objects × units."""
    layers = rng.normal(size=(design.n_layers, design.n_objects, _UNITS))
    for depth in range(1, design.n_layers):
        layers[depth] = design.likeness * layers[depth - 1] + np.sqrt(1 - design.likeness**2) * layers[depth]
    return layers * rng.lognormal(0, 0.4, (*layers.shape[:2], 1))
