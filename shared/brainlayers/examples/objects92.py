"""92 photographs and the human IT RDMs of 4 subjects."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import loadmat

from brainlayers.examples.archives import RSATOOLBOX, read_members

CREDIT = "Kriegeskorte et al. 2008, Neuron 60:1126, as shipped with rsatoolbox 0.0.4 (MIT)"
_FOLDER = "demos/92imageData/"


def write(folder: Path) -> None:
    supplement, brain = read_matlab("Kriegeskorte_Neuron2008_supplementalData.mat", "92_brainRDMs.mat")
    (folder / "stimuli").mkdir()
    rows = []
    for number, stimulus in enumerate(supplement["stimuli_92objs"], start=1):
        name = f"image_{number:02}"
        Image.fromarray(stimulus["image"]).save(folder / "stimuli" / f"{name}.png")
        rows.append((name, f"stimuli/{name}.png", stimulus["category"], stimulus["animal"]))
    table = pd.DataFrame(rows, columns=["stimulus_id", "stim_file", "category", "animate"])
    table.to_csv(folder / "stimuli.tsv", sep="\t", index=False)

    sessions = np.array([[session.RDM for session in subject] for subject in brain["RDMs"]], dtype=float)
    (folder / "rdms").mkdir()
    np.save(folder / "rdms" / "IT.npy", sessions.mean(axis=1))


def read_matlab(*names: str) -> list[dict[str, Any]]:
    files = read_members(RSATOOLBOX, lambda member: member.removeprefix(_FOLDER) in names)
    return [loadmat(BytesIO(files[_FOLDER + name]), simplify_cells=True) for name in names]
