from benchmarks.calibration import decoding
from benchmarks.calibration.verdict import worse_than_nominal


def test_a_quick_part_of_the_calibration_is_no_worse_than_nominal():
    cells = decoding.group_cells(decoding.Design("smooth noise", (6,)), 40) + decoding.label_cells(
        decoding.BLOCKED, 60
    )
    checked = [cell for cell in cells if cell.measure != "power" and cell.method == "default"]
    assert len(checked) == 10
    assert worse_than_nominal(cells) == []
    power = [cell for cell in cells if cell.measure == "power"]
    assert sum(cell.hits for cell in power) > 0.25 * sum(cell.n_sets for cell in power)
