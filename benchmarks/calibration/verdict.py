"""Whether the default tests keep their promises over the whole table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import binomtest, fisher_exact

from benchmarks.calibration.cells import Cell
from brainlayers.numerics.stats.significance import ALPHA, holm

MOST_POOLED_FALSE_POSITIVES = 0.06
PEERS = ("rsatoolbox", "MNE")


def rate(cells: Iterable[Cell]) -> float:
    hits, n_sets = np.sum([(cell.hits, cell.n_sets) for cell in cells], axis=0)
    return float(hits / n_sets)


def failures(cells: Sequence[Cell]) -> list[str]:
    return [*_pooled_excess(cells), *worse_than_nominal(cells), *_weaker_than_peers(cells)]


def _pooled_excess(cells: Sequence[Cell]) -> list[str]:
    by_test = defaultdict(list)
    for cell in cells:
        if (cell.method, cell.measure) == ("default", "false positives"):
            by_test[cell.test].append(cell)
    return [
        f"{test}: {rate(pooled):.1%} false positives over all designs"
        for test, pooled in by_test.items()
        if rate(pooled) > MOST_POOLED_FALSE_POSITIVES
    ]


def worse_than_nominal(cells: Sequence[Cell]) -> list[str]:
    tested = [cell for cell in cells if cell.method == "default" and cell.measure != "power"]
    errors = [cell.hits if cell.measure == "false positives" else cell.n_sets - cell.hits for cell in tested]
    p = [binomtest(k, cell.n_sets, ALPHA, "greater").pvalue for k, cell in zip(errors, tested, strict=True)]
    return _rejected(tested, p, "worse than nominal")


def _weaker_than_peers(cells: Sequence[Cell]) -> list[str]:
    power = [cell for cell in cells if cell.measure == "power"]
    ours = {(cell.test, cell.design): cell for cell in power if cell.method == "default"}
    pairs = [(ours[peer.test, peer.design], peer) for peer in power if peer.method in PEERS]
    p = [
        fisher_exact([[c.hits, c.n_sets - c.hits] for c in pair], alternative="less").pvalue for pair in pairs
    ]
    return _rejected([own for own, _ in pairs], p, "below the peer's")


def _rejected(cells: Sequence[Cell], p: Sequence[float], fault: str) -> list[str]:
    return [
        f"{cell.test} ({cell.design}): {cell.measure} {rate([cell]):.1%}, {fault}"
        for cell, corrected in zip(cells, holm(np.array(p, dtype=float)), strict=True)
        if corrected < ALPHA
    ]
