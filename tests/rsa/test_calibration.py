"""A quick part of `make calibrate`."""

import pytest
from scipy.stats import binomtest

from benchmarks.calibration.rsa import Design, ceiling_trial, design_cells, fixed_trial, weighted_trial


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
    nulls = [cell for cell in cells if cell.measure != "power"]
    for cell in nulls:
        errors = cell.hits if cell.measure == "false positives" else cell.n_sets - cell.hits
        assert binomtest(errors, cell.n_sets, 0.05, "greater").pvalue > 0.05 / len(nulls), cell
    assert max(cell.hits for cell in cells if cell.measure == "power") > n_sets / 4


def test_the_papers_test_is_liberal_and_rsatoolboxs_no_more_powerful():
    cells = design_cells(fixed_trial, Design(40, 4, clustered=True), 50)
    hits = {
        (cell.measure, cell.method): cell.hits for cell in cells if cell.test == "Two fixed models differ"
    }
    assert hits["false positives", "paper"] > 15 and hits["false positives", "default"] <= 6
    assert hits["power", "default"] >= hits["power", "rsatoolbox"] > 0
