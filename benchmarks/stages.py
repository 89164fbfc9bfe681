"""Running stage scripts one after another, as DVC does, and timing each."""

import os
import subprocess
import time
from pathlib import Path

from ruamel.yaml import YAML

from brainlayers.core.params import read_params

ROOT = Path(__file__).parents[1]


class StageClock:
    """Runs stages in `folder`, on the project's parameters with `sections` laid over them."""

    def __init__(self, folder: Path, sections: dict[str, dict[str, object]]) -> None:
        self._folder = folder
        self._rows: list[tuple[str, float, float]] = []
        params = read_params(ROOT / "params.yaml")
        YAML().dump(
            params | {name: params[name] | own for name, own in sections.items()}, folder / "params.yaml"
        )

    def run(self, stage: str, **options: object) -> None:
        """`run("decode_meg", epochs=path, out=path)` passes `--epochs path --out path`."""
        flags = [part for name, value in options.items() for part in (f"--{name}", str(value))]
        command = [str(ROOT / "stages/python"), str(ROOT / f"stages/{stage}.py"), *flags]
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=self._folder, env=os.environ | {"DVC_ROOT": str(ROOT)})
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        self._rows.append((f"`{stage}`", time.perf_counter() - start, usage.ru_maxrss / 1e6))

    def table(self) -> str:
        """Markdown: each stage's wall-clock time and peak memory, then the total."""
        total = ("All", sum(row[1] for row in self._rows), max(row[2] for row in self._rows))
        lines = [f"| {name} | {seconds:,.0f} s | {gb:.1f} GB |" for name, seconds, gb in [*self._rows, total]]
        return "\n".join(["| Stage | Time | Peak memory |", "|---|---|---|", *lines])
