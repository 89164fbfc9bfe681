"""Time and memory of one simulated subject of the MEG paper's size, from raw files to the summary."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import pandas as pd
import typer
from ruamel.yaml import YAML

from benchmarks.stages import ROOT, StageClock
from brainlayers.characters.design import FEATURES
from brainlayers.core.store import Store
from brainlayers.project.experiments import read_preset

STUDY, SUBJECT = "paper", "sub-01"
_SECTIONS = ("preprocess_meg", "decode_meg", "summarise_decoding")
# One step of a planted chain of dipoles.
_TOLERANCE_MS = 40


def main(
    trials: Annotated[int, typer.Option(help="A multiple of 64. Try 384 for a quick run.")] = 1920,
    rate: Annotated[float, typer.Option(help="Samples a second in the raw files.")] = 250.0,
) -> None:
    """Run the stages with the paper's settings, and fail unless they find each planted latency."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sections: dict[str, dict[str, object]] = {
            **_paper_settings(),
            "simulate_characters": {STUDY: {"n_subjects": 1, "n_trials": trials, "rate": rate}},
            "studies": {STUDY: {"folder": "raw", "meg": {}, "decode": {"features": list(FEATURES)}}},
            "run": {"meg": {f"{STUDY}-{SUBJECT}": {"study": STUDY, "subject": SUBJECT}}},
        }
        # A clock of its own keeps the making of the data out of the table.
        StageClock(folder, sections).run("simulate_characters", name=STUDY, out="raw")
        clock, epochs = StageClock(folder, sections), f"epochs/{SUBJECT}.zarr"
        clock.run("index_study", study=STUDY, out="index")
        clock.run("preprocess_meg", recording=f"index/{SUBJECT}/meg.json", out=epochs)
        clock.run("decode_meg", epochs=epochs, out=f"scores/{SUBJECT}.zarr")
        clock.run("summarise_decoding", study=STUDY, scores="scores", epochs="epochs", out="decoding.zarr")

        shape = "{:,} trials × {} sensors × {} times".format(
            *Store(folder / epochs).array("stimulus/data").shape
        )
        print(f"One simulated subject: {shape}, from raw files at {rate:g} Hz.\n\n{clock.table()}\n")
        print(f"All {len(FEATURES)} features peak within {_worst_ms(folder):.0f} ms of the truth.")


def _paper_settings() -> dict[str, dict[str, object]]:
    sections: dict[str, dict[str, object]] = {name: {} for name in _SECTIONS}
    for line in read_preset(ROOT / "presets/paper.txt"):
        section, _, setting = line.partition(".")
        if section in sections:
            name, value = setting.split("=")
            sections[section][name] = YAML(typ="safe").load(value)
    return sections


def _worst_ms(folder: Path) -> float:
    """The largest error of a peak latency."""
    truth = folder / "raw/derivatives/truth"
    planted = pd.read_csv(truth / "dipoles.tsv", sep="\t").query("is_peak").set_index("feature")["time"]
    delay = pd.read_csv(truth / "subjects.tsv", sep="\t")["delay"].item()
    found = Store(folder / "decoding.zarr").table("features").set_index("feature").loc[planted.index]
    found["error_ms"] = (found["peak_ms"] - 1000 * (planted + delay)).abs()
    if not ((found["p"] < 0.05) & (found["error_ms"] <= _TOLERANCE_MS)).all():
        raise AssertionError(f"Planted latencies were missed:\n{found[['p', 'peak_ms', 'error_ms']]}")
    return float(found["error_ms"].max())


if __name__ == "__main__":
    typer.run(main)
