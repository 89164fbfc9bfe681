"""Driving a study repository as its owner would."""

import subprocess

import numpy as np
from dvc.cli import main
from scipy.spatial.distance import pdist


def dvc(*arguments):
    """In this process, which saves a second a command. Whether it succeeded."""
    return main([str(argument) for argument in arguments]) == 0


def git(*arguments):
    return subprocess.check_output(["git", *map(str, arguments)], text=True)


def commit_all():
    git("add", "--all")
    git("commit", "--quiet", "--allow-empty", "--message", "Work")


def rdm_study(folder, seed=0):
    """Four simulated subjects' RDMs of 8 stimuli, in two identical files."""
    rng = np.random.default_rng(seed)
    rdms = [pdist(patterns) for patterns in rng.normal(size=(8, 5)) + rng.normal(size=(4, 8, 5)) / 2]
    (folder / "rdms").mkdir(parents=True, exist_ok=True)
    for roi in ("V1", "IT"):
        np.save(folder / f"rdms/{roi}.npy", rdms)
    return folder
