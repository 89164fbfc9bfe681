from benchmarks.calibration.cells import Cell
from benchmarks.calibration.verdict import failures


def test_nominal_rates_pass_whatever_the_papers_test_does():
    cells = [
        Cell("t", "a", "false positives", 22, 400),
        Cell("t", "a", "false positives", 140, 400, "paper"),
        Cell("t", "a", "coverage", 376, 400),
        Cell("t", "a", "power", 70, 100),
        Cell("t", "a", "power", 74, 100, "MNE"),
    ]
    assert failures(cells) == []


def test_each_broken_promise_is_named():
    cells = [
        Cell("pooled", "a", "false positives", 26, 400),
        Cell("narrow", "a", "coverage", 350, 400),
        Cell("weak", "a", "power", 40, 100),
        Cell("weak", "a", "power", 74, 100, "rsatoolbox"),
    ]
    assert [fault.split()[0] for fault in failures(cells)] == ["pooled:", "narrow", "weak"]
