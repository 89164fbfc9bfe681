"""A part of a study, such as one subject's BOLD runs, as stages receive it from `index_study`."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from brainlayers.core.errors import InputError
from brainlayers.core.params import user_path

DESCRIPTION_FILE = "dataset_description.json"
# At the top of an index: where the study lies, which no stage depends on, and a copy of its stimuli.tsv.
FOLDER_FILE, FEATURES_FILE = "folder.txt", "features.json"


@dataclass(frozen=True)
class Part:
    path: Path
    """The index file that describes this part."""
    study: str
    folder: Path
    """The study folder, which is only ever read."""
    simulated: bool = False
    subject: str = ""
    """Such as `sub-01`; empty for a part of the whole study."""
    credit: str = ""


def index_of(path: Path, subject: str) -> Path:
    """The top of the index that holds the part at `path`. A subject's parts lie one folder down."""
    return Path(os.path.normpath(path.absolute())).parents[bool(subject)]


def read_part(path: Path) -> Part:
    """The part that an index file describes. Unless it names a `folder`, the index gives that."""
    try:
        entry = json.loads(path.read_text(encoding="utf-8"))
        del entry["files"]
        location = index_of(path, entry.get("subject", "")) / FOLDER_FILE
        folder = entry.pop("folder", None) or location.read_text(encoding="utf-8")
        return Part(path, folder=user_path(folder), **entry)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a file in an index. Make one with stages/index_study.py.") from error


def describe_study(folder: Path, name: str, *, simulated: bool = False, credit: str = "") -> None:
    """Write the BIDS description of a study that the pipeline makes."""
    description = {"Name": name, "BIDSVersion": "1.10.0", "DatasetType": "raw", "Simulated": simulated}
    if credit:
        description["HowToAcknowledge"] = credit
    (folder / DESCRIPTION_FILE).write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
