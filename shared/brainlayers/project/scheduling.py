"""`dvc repro` with independent stages, such as different subjects or models, side by side."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import networkx as nx
from dvc.repo import Repo

from brainlayers.core.errors import InputError
from brainlayers.runtime.parallel import WORKERS, spread, workers


def reproduce(folder: Path) -> None:
    with workers():
        for wave in outdated_waves(folder):
            print("\n".join(wave), flush=True)
            spread(partial(_reproduce_stage, folder.absolute()), wave, "Running these stages")


def outdated_waves(folder: Path) -> Iterator[list[str]]:
    """The stages to run, in groups that depend only on earlier groups. Run each before taking the next."""
    with chdir(folder), Repo() as repo:
        # DVC's edges lead from a stage to its inputs.
        graph = nx.relabel_nodes(repo.index.graph.reverse(), lambda stage: stage.addressing)
    for stages in nx.topological_generations(graph):
        with chdir(folder), Repo() as repo, repo.lock:
            wave = [s.addressing for s in repo.index.stages if s.addressing in stages and s.status()]
        if wave:
            yield sorted(wave)


def _reproduce_stage(folder: Path, stage: str) -> None:
    command = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", "--single-item", stage]
    done = subprocess.run(command, cwd=folder, env=os.environ | {WORKERS: ""}, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"{stage} failed:\n{done.stderr.strip()}")
