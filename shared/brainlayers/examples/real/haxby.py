"""One slice of one subject's BOLD: 12 runs, with 8 categories in blocks."""

import json
from pathlib import Path

import pandas as pd

from brainlayers.examples.real.archives import PYMVPA, read_members

CREDIT = "Haxby et al. 2001, Science 293:2425, as shipped with PyMVPA 2.6.5 (CC BY-SA 3.0)"
_FOLDER = "mvpa2/data/haxby2001/"
_TASK = "objectviewing"
_RUNS = 12
_REPETITION_TIME = 2.5


def write(folder: Path) -> None:
    files = read_members(PYMVPA, lambda name: name.startswith(_FOLDER))
    key = files[f"{_FOLDER}models/model001/condition_key.txt"].decode().splitlines()
    categories = {condition: category for _, condition, category in map(str.split, key)}
    names = list(categories.values())
    pd.DataFrame({"stimulus_id": names, "category": names}).to_csv(
        folder / "stimuli.tsv", sep="\t", index=False
    )
    sidecar = {"TaskName": _TASK, "RepetitionTime": _REPETITION_TIME}
    (folder / f"task-{_TASK}_bold.json").write_text(json.dumps(sidecar, indent=2) + "\n")

    func = folder / "sub-01" / "func"
    func.mkdir(parents=True)
    for run in range(1, _RUNS + 1):
        source, stem = f"task001_run{run:03}", f"sub-01_task-{_TASK}_run-{run:02}"
        (func / f"{stem}_bold.nii.gz").write_bytes(files[f"{_FOLDER}sub001/BOLD/{source}/bold_1slice.nii.gz"])
        blocks = []
        for condition, category in categories.items():
            onset, duration, _ = files[
                f"{_FOLDER}sub001/model/model001/onsets/{source}/{condition}.txt"
            ].split()
            blocks.append((float(onset), float(duration), category))
        events = pd.DataFrame(sorted(blocks), columns=["onset", "duration", "trial_type"])
        events.to_csv(func / f"{stem}_events.tsv", sep="\t", index=False)
