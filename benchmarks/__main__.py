"""Time each job beside its peer, and print the table of docs/performance.md."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Annotated

import typer

from benchmarks.rows import measure

BENCHMARKS = ("generalization", "clusters", "bootstrap", "paper_fit", "glmdenoise", "extraction")


def main(names: Annotated[list[str] | None, typer.Argument(help=f"Some of {BENCHMARKS}.")] = None) -> None:
    print("| Work | Time | Peak memory | Peer | Peer's time | Peer ÷ ours | Agreement |\n" + "|---" * 7 + "|")
    for name in names or BENCHMARKS:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            row = process.submit(measure, name).result()
        memory = f"{row.peak_gb:.1f} GB" if row.peak_gb else ""
        ratio = row.peer_seconds / row.seconds
        cells = [
            row.work,
            _time(row.seconds),
            memory,
            row.peer,
            _time(row.peer_seconds),
            f"{float(f'{ratio:.3g}'):,g}×",
        ]
        print(f"| {' | '.join([*cells, row.agreement])} |", flush=True)


def _time(seconds: float) -> str:
    return f"{seconds:,.0f} s" if seconds >= 100 else f"{seconds:.3g} s"


if __name__ == "__main__":
    typer.run(main)
