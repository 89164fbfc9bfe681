"""Splitting a study folder into parts, and fingerprinting each.

DVC cannot depend on a file that may be absent. Stages depend on their part's index file instead, which
changes only when one of the part's files does.
"""

import json
from pathlib import Path

from brainlayers.core.atomic import atomic_folder
from brainlayers.core.errors import InputError
from brainlayers.core.params import user_path
from brainlayers.study.files.parts import DESCRIPTION_FILE
from brainlayers.study.listing.layout import files_read
from brainlayers.study.watching.fingerprints import fingerprints


def write_index(study: str, folder: Path, out: Path) -> None:
    """One JSON file per part under `out`. `folder` is as the parameters give it."""
    top = user_path(folder.as_posix())
    about = {"study": study, "folder": folder.as_posix(), **_description(top)}
    parts = files_read(top)
    hashes = fingerprints({top / file for files in parts.values() for file in files}, f"studies.{study}")
    with atomic_folder(out) as draft:
        for part, files in parts.items():
            own = {file.as_posix(): hashes[top / file] for file in files}
            entry = {**about, "subject": part.rpartition("/")[0], "files": own}
            path = draft / f"{part}.json"
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(entry, indent=1), encoding="utf-8")


def _description(folder: Path) -> dict[str, object]:
    path = folder / DESCRIPTION_FILE
    try:
        fields = json.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}
        return {
            "simulated": fields.get("Simulated") is True,
            "credit": str(fields.get("HowToAcknowledge", "")),
        }
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from error
