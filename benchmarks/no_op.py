"""`dvc repro` with nothing to do. `make bench` brings the pipeline up to date first."""

import re
import subprocess
import sys

from benchmarks.rows import Row, timed
from benchmarks.stages import ROOT


def measure() -> Row:
    command = [sys.executable, "-m", "dvc", "repro"]
    output, seconds = timed(lambda: subprocess.check_output(command, cwd=ROOT, text=True))
    if re.search("Running stage '(?!prepare_run|watch_)", output):
        raise AssertionError("The pipeline was out of date. Measure again, now that it has run.")
    return Row(f"`dvc repro` with nothing to do: {output.count('skipping')} stages", "", seconds, None, "")
