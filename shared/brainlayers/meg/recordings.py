"""Finding and opening a subject's MEG or EEG files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne

from brainlayers.core.errors import InputError, listing
from brainlayers.meg.settings import MegStudy
from brainlayers.study.tables import read_table

SENSOR_TYPES = ("grad", "mag", "eeg")
# Sidecars, and the companions of files that MNE opens by their header.
_COMPANIONS = {".json", ".tsv", ".eeg", ".vmrk", ".fdt", ".dat", ".mrk", ".txt", ".lock"}


@dataclass(frozen=True)
class Run:
    folder: Path
    """The study folder."""
    path: Path

    @property
    def entities(self) -> dict[str, str]:
        return _entities(self.path)

    @property
    def name(self) -> str:
        """Such as `ses-1_run-2`."""
        parts = [
            f"{key}-{value}" for key, value in self.entities.items() if key not in ("sub", "task", "split")
        ]
        return "_".join(parts) or "run-1"

    def sidecar(self, ending: str) -> Path | None:
        """The nearest file such as `events.tsv` that applies to this run, by BIDS's rule of inheritance."""
        for parent in self.path.relative_to(self.folder).parents:
            found = [
                path
                for path in sorted((self.folder / parent).glob(f"[!.]*_{ending}"))
                if _entities(path).items() <= self.entities.items()
            ]
            if found:
                return max(found, key=lambda path: len(_entities(path)))
        return None

    def beside(self, ending: str) -> Path | None:
        """A file of this run's session, such as `acq-calibration_meg.dat`."""
        return min(self.path.parent.glob(f"sub-*_{ending}"), default=None)


def epochs_file(folder: Path, subject: str, study: MegStudy) -> Path | None:
    """The subject's ready epochs, if they are the ones to use."""
    path = folder / "epochs" / f"{subject}-epo.fif"
    if study.source == "epochs" and not path.is_file():
        raise InputError(f"There is no {path}, though the study's meg.source is 'epochs'.")
    return path if study.source in (None, "epochs") and path.is_file() else None


def find_runs(folder: Path, subject: str, study: MegStudy) -> list[Run]:
    """The raw runs of the experiment, by session and run number."""
    kinds = [study.source] if study.source else ["meg", "eeg"]
    runs = next((found for kind in kinds if (found := _runs_of_kind(folder, subject, kind))), [])
    if not runs:
        raise InputError(
            f"{folder} has no recording of {subject}. Add epochs/{subject}-epo.fif, or BIDS files like "
            f"{subject}/{kinds[0]}/{subject}_task-<name>_{kinds[0]}.<format>."
        )
    tasks = sorted({run.entities["task"] for run in runs})
    with_events = sorted({run.entities["task"] for run in runs if run.sidecar("events.tsv")})
    chosen = [study.task] if study.task else with_events or tasks
    if len(chosen) > 1 or chosen[0] not in tasks:
        raise InputError(
            f"{folder / subject} has the tasks {listing(tasks)}. Name one of them as the study's meg.task."
        )
    runs = [run for run in runs if run.entities["task"] == chosen[0]]
    if len(versions := {run.entities.get("proc", "none") for run in runs}) > 1:
        raise InputError(
            f"{folder / subject} holds runs in several versions (proc: {listing(sorted(versions))}), which "
            "would count trials twice. Keep one version."
        )
    names = [run.name for run in runs]
    if twice := [run.path.name for run in runs if names.count(run.name) > 1]:
        raise InputError(f"{folder / subject}: {listing(twice)} are the same run. Keep one format.")
    return sorted(runs, key=lambda run: re.sub(r"\d+", lambda number: number[0].zfill(9), run.name))


def open_raw(run: Run, study: MegStudy) -> mne.io.BaseRaw:
    """The run's sensors and reference coils, not yet loaded, with the types and marks of channels.tsv."""
    with reading(run.path):
        raw = _read_header(run)
    kept = {name for name, kind in channel_types(raw.info).items() if kind in (*SENSOR_TYPES, "ref_meg")}
    if table := run.sidecar("channels.tsv"):
        others, marked = _read_channels(table, raw.ch_names)
        kept -= others
        raw.info["bads"] = sorted({*raw.info["bads"], *marked})
    mark_bad(raw.info, study, run.path)
    if not kept:
        raise InputError(f"{run.path} has no MEG or EEG channels. Check the types in its channels.tsv.")
    return raw.pick([name for name in raw.ch_names if name in kept], exclude=())


def mark_bad(info: mne.Info, study: MegStudy, path: Path) -> None:
    if unknown := [name for name in study.bad_channels if name not in info.ch_names]:
        raise InputError(
            f"{path} has no channel {listing(unknown)}, which the study's meg.bad_channels names. Its "
            f"channels are {listing(info.ch_names, 4)}."
        )
    info["bads"] = sorted({*info["bads"], *study.bad_channels})


def channel_types(info: mne.Info) -> dict[str, str]:
    return dict(zip(info.ch_names, info.get_channel_types(), strict=True))


def sensor_names(info: mne.Info) -> list[str]:
    """The channels that record the brain, bad ones too."""
    return [name for name, kind in channel_types(info).items() if kind in SENSOR_TYPES]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for whatever MNE's readers raise: a damaged file can end in any kind of error."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{path} cannot be read by MNE ({error}). Check that the file is whole.") from error


def _runs_of_kind(folder: Path, subject: str, kind: str) -> list[Run]:
    pattern = f"{kind}/{subject}_*task-*_{kind}*"
    paths = [*(folder / subject).glob(pattern), *(folder / subject).glob(f"ses-*/{pattern}")]
    # MNE follows a split recording from its first file.
    return [
        Run(folder, path)
        for path in paths
        if path.suffix.lower() not in _COMPANIONS and _entities(path).get("split", "1").lstrip("0") == "1"
    ]


def _entities(path: Path) -> dict[str, str]:
    return dict(re.findall(r"([a-z]+)-([A-Za-z0-9+]+)_", path.name))


def _read_header(run: Run) -> mne.io.BaseRaw:
    options: dict[str, Any] = {}
    match run.path.suffix.lower():
        case "":
            shape = run.path / "hs_file"
            data = min(run.path.glob("[ce],*"))
            return mne.io.read_raw_bti(data, run.path / "config", shape if shape.exists() else None)
        case ".fif":
            options = {"allow_maxshield": "yes"}
        case ".con" | ".sqd":
            position = {
                "mrk": run.sidecar("markers.*"),
                "elp": run.beside("acq-ELP_headshape.*"),
                "hsp": run.beside("acq-HSP_headshape.*"),
            }
            options = position if all(position.values()) else {}
    return mne.io.read_raw(run.path, **options)


def _read_channels(path: Path, recorded: list[str]) -> tuple[set[str], set[str]]:
    """The channels that are not brain sensors, and those marked bad."""
    table = read_table(path, required=["name"]).reindex(columns=["name", "type", "status"]).astype("str")
    marked = table["name"][table["status"].str.lower() == "bad"]
    if len(unknown := marked[~marked.isin(recorded)]):
        raise InputError(
            f"{path}, line {listing(unknown.index)}: the recording has no channel {listing(unknown)}. Spell "
            f"names as it does: {listing(recorded, 4)}."
        )
    others = table["type"].notna() & ~table["type"].str.upper().str.startswith(("MEG", "EEG"))
    return set(table["name"][others]), set(marked)
