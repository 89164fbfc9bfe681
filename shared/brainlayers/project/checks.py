"""Every problem in the parameters and inputs that shows without computing."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from brainlayers.behaviour.table import read_behaviour
from brainlayers.categories.samples import read_categories
from brainlayers.controls.animacy import why_no_animacy
from brainlayers.core.errors import InputError, gather, listing, refuse
from brainlayers.core.params import read_params, validate
from brainlayers.encoding.check import check_encoding
from brainlayers.fmri.check import check_subject
from brainlayers.fusion.check import check_fusion
from brainlayers.meg.anatomy import find_anatomy
from brainlayers.meg.preprocess import read_trials
from brainlayers.networks.class_folders import find_class_folders
from brainlayers.networks.model_settings import ModelSettings, OwnModelSettings
from brainlayers.project.consistency import inconsistencies
from brainlayers.project.raw_data import endangered_files
from brainlayers.project.settings import Parameters
from brainlayers.responses.given import read_given
from brainlayers.searchlight.check import check_searchlight
from brainlayers.sensors.feature_table import read_features
from brainlayers.study.images import load_image
from brainlayers.study.layout import find_parts, subjects_with
from brainlayers.study.stimuli import STIMULI_FILE, image_paths, read_stimuli

Check = Callable[[], object]


def find_problems(path: Path) -> list[str]:
    """Inputs are read once the parameters that describe them are valid."""
    try:
        params = validate(read_params(path), Parameters, path)
    except InputError as error:
        return list(error.problems)
    if problems := [f"{path}: {problem}" for problem in inconsistencies(params)]:
        return problems
    problems = endangered_files(path.parent, map(Path, params.input_paths), params.generated_folders)
    problems += gather(_model_checks(params, path))
    for name, study in params.studies.items():
        # What the pipeline makes from its parameters may be out of date; a download cannot be.
        downloaded = name in params.run.examples and Path(study.folder).exists()
        if downloaded or study.folder not in params.generated_folders:
            problems += gather([partial(_check_study, name, params)])
    return list(dict.fromkeys(problems))


def _model_checks(params: Parameters, path: Path) -> Iterator[Check]:
    for name, own in params.own_models.items():
        yield partial(_check_layers, own, f"{path}: own_models.{name}")
    for name, model in params.models.items():
        if model.layers:
            yield partial(_check_layers, model, f"{path}: models.{name}")
    for training in params.train_cnn.values():
        images = Path(training.images)
        if not any(map(images.is_relative_to, params.generated_folders)):
            yield partial(find_class_folders, images)


def _check_layers(settings: ModelSettings | OwnModelSettings, place: str) -> None:
    # torch takes seconds to import, and a model with its default layers does not need it.
    from brainlayers.networks.check import check_layers

    check_layers(settings, place)


def _check_study(name: str, params: Parameters) -> None:
    refuse(gather(_study_checks(name, params)))


def _study_checks(name: str, params: Parameters) -> Iterator[Check]:
    study, run = params.studies[name], params.run
    folder = Path(study.folder)
    parts = find_parts(folder)
    with_bold = sorted(entry.subject for entry in run.bold.values() if entry.study == name)
    with_meg = sorted(entry.subject for entry in run.meg.values() if entry.study == name)
    for kind, planned in {"bold": with_bold, "meg": with_meg}.items():
        if gone := sorted(set(planned) - set(subjects_with(kind, parts))):
            remedy = f"If that is meant, run `brainlayers add {name} FOLDER` again."
            yield partial(
                refuse, [f"run.{kind} lists {listing(gone)}, but {folder} has no such data. {remedy}"]
            )
            planned[:] = [subject for subject in planned if subject not in gone]
    if (folder / STIMULI_FILE).exists():
        yield partial(read_stimuli, folder)
    if name in run.rsa + run.sensors:
        yield partial(_check_images, folder)
    if name in run.rsa and "animacy" in params.extract_controls.models:
        yield lambda: why_no_animacy(read_stimuli(folder), folder)
    if name in run.given:
        yield partial(read_given, folder)
    if name in run.encoding:
        yield partial(check_encoding, folder, given=name in run.given)
    if name in run.searchlight:
        yield partial(check_searchlight, folder)
    if name in run.categories + run.layer_categories:
        yield partial(read_categories, folder)
    if name in run.sensors:
        yield partial(read_features, folder, params.project_sensors.features)
    if name in run.behaviour:
        yield partial(read_behaviour, folder)
    if name in run.sources:
        yield partial(find_anatomy, folder, with_meg)
    if study.bold and study.rois:
        fmri = (study.bold, study.rois, params.preprocess_fmri, params.estimate_betas)
        yield from (partial(check_subject, folder, subject, *fmri) for subject in with_bold)
    if study.meg:
        check_trials = check_fusion if name in run.fusion else read_trials
        yield from (partial(check_trials, folder, subject, study.meg) for subject in with_meg)


def _check_images(folder: Path) -> None:
    refuse(gather(partial(load_image, path) for path in image_paths(read_stimuli(folder), folder)))
