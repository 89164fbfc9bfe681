"""92 photographs, with RDMs of human IT and early visual cortex, monkey IT, and similarity judgements."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import loadmat

from brainlayers.examples.real.archives import RSATOOLBOX, read_members
from brainlayers.study.roi_table import ROI_TABLE

CREDIT = (
    "Kriegeskorte et al. 2008, Neuron 60:1126; the similarity judgements are believed to be those of Mur et "
    "al. 2013. As shipped with rsatoolbox 0.0.4 (MIT)"
)
_ROIS = [
    ("EVC", "human", "Human early visual cortex, fMRI; one RDM"),
    ("IT", "human", "Human inferior temporal cortex, fMRI; 4 people, each the mean of 2 sessions"),
    ("monkey_IT", "animal", "Monkey inferior temporal cortex, single cells; one RDM"),
    ("judgements", "behaviour", "Similarity judgements of 16 people"),
]
_FOLDER = "demos/92imageData/"


def write(folder: Path) -> None:
    supplement, brain, models, behaviour = read_matlab(
        "Kriegeskorte_Neuron2008_supplementalData.mat",
        "92_brainRDMs.mat",
        "92_modelRDMs.mat",
        "92_behavRDMs.mat",
    )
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
    # The archive files these two among its models, but they are recordings.
    recorded = {model["name"]: model["RDM"] for model in models["Models"]}
    np.save(folder / "rdms" / "EVC.npy", recorded["EVA"])
    np.save(folder / "rdms" / "monkey_IT.npy", recorded["monkeyIT"])
    np.save(folder / "rdms" / "judgements.npy", [person["RDM"] for person in behaviour["rdms_behav_92"]])
    rois = pd.DataFrame(_ROIS, columns=["roi", "kind", "description"]).assign(values="dissimilarities")
    rois.to_csv(folder / ROI_TABLE, sep="\t", index=False)


def read_matlab(*names: str) -> list[dict[str, Any]]:
    files = read_members(RSATOOLBOX, lambda member: member.removeprefix(_FOLDER) in names)
    return [loadmat(BytesIO(files[_FOLDER + name]), simplify_cells=True) for name in names]
