"""Simulated studies of the field's sizes, through `dvc repro` with default settings."""

import json
import shlex
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.commands import shell
from benchmarks.rows import duration
from brainlayers.project import params_file

JOBS = ("rsa_1000", "rsa_1854", "nsd", "things_eeg", "rsa_360_rois")
STUDY = "large"
# Where `make test-dask` installs it.
_DASK = Path(__file__).resolve().parents[2] / ".venv/dask"


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Some of {JOBS}.")] = None,
    scale: Annotated[float, typer.Option(help="A share of the full size, for a quick trial.")] = 1.0,
    dask: Annotated[bool, typer.Option(help="Repeat the analyses of `nsd` on a local Dask cluster.")] = False,
    keep: Annotated[Path | None, typer.Option(help="A folder in which to leave the repositories.")] = None,
) -> None:
    """Print time, memory and disk, and fail unless each planted answer is recovered."""
    print("| Job | Time | Peak memory | Disk | Planted answer |\n" + "|---" * 5 + "|")
    missed = []
    for name in names or JOBS:
        with TemporaryDirectory() as scratch:
            repository = _prepare(name, scale, (keep or Path(scratch)).absolute() / name)
            run = shell("dvc repro", repository)
            # `du` counts a file that is linked into DVC's cache once.
            disk = int(shell("du --summarize --block-size=1 .", repository).output.split()[0])
            if not import_module(f"benchmarks.large.{name}").recovered(repository, STUDY):
                missed.append(name)
            cells = [name, duration(run.seconds), f"{run.peak_gb:.1f} GB", f"{disk / 1e9:.1f} GB"]
            print(f"| {' | '.join(cells)} | {'missed' if name in missed else 'recovered'} |", flush=True)
            if dask and name == "nsd":
                _repeat_on_dask(repository)
    raise typer.Exit(bool(missed))


def _prepare(name: str, scale: float, folder: Path) -> Path:
    job = import_module(f"benchmarks.large.{name}")
    (folder / "study").mkdir(parents=True)
    job.write_study(folder / "study", scale)
    shell("brainlayers init repository", folder)
    repository = folder / "repository"
    for model in job.MODELS:
        shell(f"brainlayers add-model {model.partition('.')[0]} {shlex.quote(model)}", repository)
    shell(f"brainlayers add {STUDY} ../study", repository)
    params = params_file.load(repository / "params.yaml")
    for key in job.RUN:
        params["run"][key] = [STUDY]
    params_file.save(params, repository / "params.yaml")
    (folder / "check.txt").write_text(shell("brainlayers check", repository).output)
    return repository


def _repeat_on_dask(repository: Path) -> None:
    def metrics() -> list[object]:
        return [json.loads(file.read_text()) for file in sorted((repository / "metrics").rglob("*.json"))]

    before = metrics()
    script = "dvc repro --force --single-item fit_rsa fit_encoding report"
    run = shell(script, repository, BRAINLAYERS_WORKERS="dask:2", PYTHONPATH=str(_DASK))
    if metrics() != before:
        raise AssertionError("The metrics differ on Dask.")
    print(f"| nsd: the analyses on `dask:2` | {duration(run.seconds)} | | | equal metrics |", flush=True)


if __name__ == "__main__":
    typer.run(main)
