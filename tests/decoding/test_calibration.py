from scipy.stats import binomtest

from benchmarks.calibration import decoding


def test_a_quick_part_of_the_calibration_is_no_worse_than_nominal():
    cells = decoding.group_cells(decoding.Design("smooth noise", (6,)), 40) + decoding.label_cells(
        decoding.BLOCKED, 60
    )
    checked = [cell for cell in cells if cell.measure != "power" and cell.method == "default"]
    assert len(checked) == 10
    for cell in checked:
        errors = cell.hits if cell.measure == "false positives" else cell.n_sets - cell.hits
        assert binomtest(errors, cell.n_sets, 0.05, "greater").pvalue > 0.05 / len(checked), cell
    power = [cell for cell in cells if cell.measure == "power"]
    assert sum(cell.hits for cell in power) > 0.25 * sum(cell.n_sets for cell in power)
