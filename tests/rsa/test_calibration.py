"""A quick part of `make calibrate`."""

import pytest

from benchmarks.calibration import baselines
from benchmarks.calibration.rsa import Design, ceiling_trial, design_cells, fixed_trial, weighted_trial
from benchmarks.calibration.verdict import worse_than_nominal


@pytest.mark.parametrize(
    ("trial", "design", "n_sets"),
    [
        (fixed_trial, Design(24, 8, "heavy-tailed", clustered=True), 100),
        (fixed_trial, Design(40, 1, "smooth"), 100),
        (ceiling_trial, Design(16, 3, "smooth", clustered=True), 100),
        (weighted_trial, Design(20, 4, clustered=True), 30),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_no_cell_is_worse_than_nominal(trial, design, n_sets):
    cells = [cell for cell in design_cells(trial, design, n_sets) if cell.method == "default"]
    assert worse_than_nominal(cells) == []
    assert max(cell.hits for cell in cells if cell.measure == "power") > n_sets / 4


def test_the_papers_test_is_liberal_and_rsatoolboxs_no_more_powerful():
    cells = design_cells(fixed_trial, Design(40, 4, clustered=True), 50)
    hits = {
        (cell.measure, cell.method): cell.hits for cell in cells if cell.test == "Two fixed models differ"
    }
    assert hits["false positives", "paper"] > 15 and hits["false positives", "default"] <= 6
    assert hits["power", "default"] >= hits["power", "rsatoolbox"] > 0


@pytest.mark.parametrize(("number", "n_sets"), [(0, 80), (5, 20)], ids=["even", "uneven"])
def test_the_baselines_of_shared_runs_do_not_pass_for_a_ceiling(number, n_sets):
    cells = baselines.design_cells(baselines.DESIGNS[number], n_sets)
    assert worse_than_nominal(cells) == []
    hits = {(cell.measure, cell.method): cell.hits for cell in cells if cell.test.startswith("The ceiling")}
    assert min(hits["false positives", "runs ignored"], hits["power", "default"]) > 15
