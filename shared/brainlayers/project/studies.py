"""Entering a study in params.yaml, with the stages that follow from what its folder holds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from brainlayers.analyses.decoding.entry import propose
from brainlayers.analyses.fusion.check import check_fusion
from brainlayers.core.errors import InputError, gather, listing, refuse, spelling_hint
from brainlayers.core.params import NAME_PATTERN, Name, read_settings, validate
from brainlayers.fmri.entry import suggest
from brainlayers.meg.labels.settings import StudyFeatures
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.project import params_file
from brainlayers.project.params_file import on_one_line
from brainlayers.project.raw_data import endangered_files, generated_folders
from brainlayers.project.survey import Survey, survey
from brainlayers.report.metrics.settings import RunSettings

# A published network, one that is trained here on rendered images, and their untrained twins.
_DEFAULT_NETWORKS = {
    "models": ["resnet18", "resnet18_untrained", "ventral_untrained"],
    "train_cnn": ["ventral"],
    "render_objects": ["shapes"],
}


def add_study(repository: Path, name: str, folder: Path) -> list[str]:
    """Enter or refresh a study, keeping its settings. Returns what was found, for the user."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"{name!r} cannot name a study. Use letters, digits, '_' and '-'.")
    found = survey(folder)
    params = _load(repository / "params.yaml")
    entry = params["studies"].setdefault(name, {})
    entry["folder"] = _enter_folder(repository, folder)
    found, remarks = _enter_recordings(entry, found, repository / "params.yaml")
    obstacles = _timing_obstacles(found, entry, repository / "params.yaml")
    _plan(params["run"], name, found, trials_name_images=bool(found.meg) and not obstacles)
    for analysis, models in {
        "rsa": "rsa_models",
        "time_rsa": "rsa_models",
        "sensors": "sensor_models",
    }.items():
        if name in params["run"][analysis] and not params["run"][models]:
            params["run"][models] = on_one_line(_networks(params))
    refuse(endangered_files(repository, [folder.absolute()], generated_folders(params)))
    params_file.save(params, repository / "params.yaml")
    return [
        f"Entered {name}, with:",
        *(f"  {line}" for line in found.describe()),
        *remarks,
        *(f"Not {'fused' if found.has_responses else 'matched with layers'}: {why}" for why in obstacles[:1]),
    ]


def remove_study(repository: Path, name: str) -> None:
    params = _load(repository / "params.yaml")
    if name not in (studies := params["studies"]):
        raise InputError(
            f"There is no study '{name}', only {listing(studies)}.{spelling_hint(name, studies)}"
        )
    for section in ("studies", "render_characters", "simulate_objects", "simulate_characters"):
        params[section].pop(name, None)
    for key, entries in params["run"].items():
        if isinstance(entries, dict):
            for label in list(_entries_of(name, entries)):
                del entries[label]
        elif name in entries and key not in ("rsa_models", "sensor_models"):
            entries.remove(name)
    params_file.save(params, repository / "params.yaml")


def _load(path: Path) -> Any:
    """The parameters to edit, if the sections that name studies are sound."""
    read_settings(path, "run", RunSettings)
    for section in params_file.NAMED_SECTIONS:
        read_settings(path, section, dict[Name, dict[str, Any]])
    return params_file.load(path)


def _enter_recordings(entry: Any, found: Survey, params: Path) -> tuple[Survey, list[str]]:
    """Fill in the settings that the study's files show. Returns who did its task, and remarks."""
    remarks = []
    if found.bold:
        fmri = suggest(found.folder, entry.get("bold"), entry.get("rois"))
        params_file.update(entry, {"bold": fmri.bold, "rois": fmri.rois})
        found = replace(found, bold=fmri.subjects)
        remarks += fmri.lines
    if found.meg:
        study = validate(entry.get("meg") or {}, MegStudy, params)
        meg = propose(
            found.folder, found.meg, study, validate(entry.get("decode") or {}, StudyFeatures, params)
        )
        settings = {"meg": meg.meg.model_dump(mode="json"), "decode": meg.decode.model_dump(mode="json")}
        params_file.update(entry, settings)
        found = replace(found, meg=list(meg.subjects))
        remarks += meg.lines
    return found, remarks


def _timing_obstacles(found: Survey, entry: Any, params: Path) -> list[str]:
    """Why the recordings give no RDMs over time, in a study with images that does not bring its own."""
    if not (found.meg and found.n_images) or found.has_time_rdms:
        return []
    study = validate(entry["meg"], MegStudy, params)
    return gather(partial(check_fusion, found.folder, subject, study) for subject in found.meg)


def _plan(run: Any, name: str, found: Survey, *, trials_name_images: bool) -> None:
    responses = found.has_responses
    # Without brain data to compare them with, images are there to be decoded from the networks.
    sensors = bool(found.n_images and found.features) and (
        bool(found.meg) or not (responses or found.has_time_rdms)
    )
    rsa = responses and found.n_images > 0
    timed = found.n_images > 0 and (found.has_time_rdms or trials_name_images)
    # Trials that only name their image are there for their RDMs, and have nothing to decode.
    decoding = bool(found.meg) and (
        bool(found.features) or not timed or found.has_time_rdms or name in run["decoding"]
    )
    applies = {
        "fmri": bool(found.bold),
        "given": bool(found.given) and not found.bold,
        "rsa": rsa,
        "ceilings": responses and not found.n_images,
        "categories": found.has_patterns and "category" in found.features,
        "layer_categories": rsa and found.has_objects_to_hold_out,
        "decoding": decoding,
        "sources": decoding and found.has_anatomy,
        "behaviour": found.has_behaviour,
        "sensors": sensors,
        "time_rdms": timed and found.has_time_rdms,
        "fusion": timed and rsa,
        "time_rsa": timed and not rsa,
        # These are entered by the user, and stay for as long as they apply.
        "encoding": rsa and name in run["encoding"],
        "sensor_encoding": timed and bool(found.meg) and name in run["sensor_encoding"],
        "searchlight": rsa and bool(found.bold) and name in run["searchlight"],
    }
    if not any(applies.values()):
        raise InputError(
            f"No analysis applies to {found.folder}. docs/study.md lists what a study can hold.",
            *found.hints(),
        )
    for key, wanted in applies.items():
        if wanted != (name in run[key]):
            run[key] = on_one_line([*run[key], name] if wanted else [n for n in run[key] if n != name])
    for key, subjects in {"bold": found.bold, "meg": found.meg}.items():
        others = {label: entry for label, entry in run[key].items() if entry["study"] != name}
        run[key] = others | {f"{name}-{s}": on_one_line({"study": name, "subject": s}) for s in subjects}
    if sensors and found.meg:
        run["order"].setdefault(name, name)
    elif not found.meg or run["order"].get(name) == name:
        run["order"].pop(name, None)


def _entries_of(name: str, entries: dict[str, Any]) -> Iterator[str]:
    for label, entry in entries.items():
        if name in ([entry["study"]] if isinstance(entry, dict) else [label, entry]):
            yield label


def _networks(params: Any) -> list[str]:
    """The repository's networks; if it has none, the default ones are entered first."""
    sections = ("models", "own_models", "train_cnn")
    if not any(params[section] for section in sections):
        defaults = params_file.with_examples()
        for section, names in _DEFAULT_NETWORKS.items():
            params[section] = {**params[section], **{name: defaults[section][name] for name in names}}
    return [name for section in sections for name in params[section]]


def _enter_folder(repository: Path, folder: Path) -> str:
    folder, repository = folder.resolve(), repository.resolve()
    if repository.is_relative_to(folder):
        raise InputError(
            f"The repository lies inside {folder}, which is never written to. Create it elsewhere."
        )
    if "${" in folder.as_posix():
        raise InputError(f"DVC would read the '${{' in {folder} as a variable. Rename the folder.")
    if not folder.is_relative_to(repository):
        return folder.as_posix()
    inside = folder.relative_to(repository).as_posix()
    # `dvc exp run` commits every input that git does not ignore, and these are people's data.
    ignore = repository / ".gitignore"
    rules = ignore.read_text(encoding="utf-8").splitlines()
    if (rule := "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", inside)) not in rules:
        ignore.write_text("\n".join([*rules, rule, ""]), encoding="utf-8")
    return inside
