"""Comparing revisions, and running a preset without touching the workspace."""

import json
from pathlib import Path

import dvc.api
from dvc.exceptions import PathMissingError

from brainlayers.core.atomic import atomic_folder
from brainlayers.core.errors import InputError, listing
from brainlayers.project import shell
from brainlayers.report.metrics.conclusions import Change, changed_conclusions


def conclusions_since(folder: Path, old: str, new: str | None = None) -> list[Change]:
    """Between two revisions or experiments; `new` is the workspace unless given."""
    diff = json.loads(shell.dvc(folder, "metrics", "diff", "--json", "--", old, *([new] if new else [])))
    try:
        intervals = json.loads(dvc.api.read("intervals.json", repo=str(folder), rev=old))
    except PathMissingError:
        intervals = {}
    return list(changed_conclusions(diff, intervals))


def read_preset(path: Path) -> list[str]:
    """The file's lines, each an argument of `dvc exp run -S`, without comments."""
    if not path.is_file():
        raise InputError(
            f"There is no preset {path}. There are {listing(sorted(path.parent.glob('*.txt')))}."
        )
    lines = map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def run_preset(folder: Path, preset: Path) -> Path:
    """Run the experiment named after `preset` in a temporary copy, and return its report's folder."""
    overrides = [f"--set-param={line}" for line in read_preset(preset)]
    name = preset.stem
    # `dvc exp run --force` would replace the experiment too, but it also reruns every stage.
    if name in shell.dvc(folder, "exp", "list", "--name-only").split():
        shell.dvc(folder, "exp", "remove", name)
    shell.dvc_aloud(folder, "exp", "run", "--temp", "--name", name, *overrides)
    out = folder / "data" / "experiments" / name
    with atomic_folder(out) as draft:
        dvc.api.DVCFileSystem(str(folder), rev=name).get("data/report/", f"{draft}/", recursive=True)
    return out
