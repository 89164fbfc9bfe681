"""Every problem in the parameters and inputs that shows without computing."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from brainlayers.analyses.behaviour.table import read_behaviour
from brainlayers.analyses.categories.samples import read_categories
from brainlayers.analyses.decoding.check import check_recordings
from brainlayers.analyses.encoding.check import check_encoding
from brainlayers.analyses.encoding.sensor_check import check_sensor_encoding
from brainlayers.analyses.fusion.check import check_fusion, check_time_rdms
from brainlayers.analyses.searchlight.check import check_searchlight
from brainlayers.analyses.sources.check import check_sources
from brainlayers.analyses.virtual_sensors.layers.feature_table import read_features
from brainlayers.core.errors import InputError, gather, listing, refuse
from brainlayers.core.params import read_params, user_path, validate
from brainlayers.examples.rendering.fonts.search import font_files
from brainlayers.fmri.check import check_study
from brainlayers.matching.unique_check import check_partial_out
from brainlayers.meg.recordings.settings import MegStudy
from brainlayers.networks.check import check_model
from brainlayers.networks.controls.animacy import why_no_animacy
from brainlayers.networks.training.class_folders import find_class_folders
from brainlayers.project.consistency import inconsistencies
from brainlayers.project.raw_data import endangered_files
from brainlayers.project.settings import Parameters
from brainlayers.study.files.stimuli import STIMULI_FILE, image_paths, read_stimuli
from brainlayers.study.given.importing import usable_stimuli
from brainlayers.study.images import load_image
from brainlayers.study.listing.layout import find_parts, subjects_with
from brainlayers.study.roi_table import read_roi_table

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
    for section in ("own_models", "models", "train_cnn"):
        for name, settings in getattr(params, section).items():
            yield partial(check_model, settings, f"{path}: {section}.{name}")
    for training in params.train_cnn.values():
        if not any(map(Path(training.images).is_relative_to, params.generated_folders)):
            yield partial(find_class_folders, user_path(training.images))
    yield from (partial(font_files, fonts) for fonts in params.render_fonts.values())
    scored = [*params.run.rsa_models, *params.extract_controls.models]
    yield partial(check_partial_out, params.fit_rsa.partial_out, scored)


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
    if name in run.rsa + run.time_rsa + run.sensors:
        yield partial(_check_images, folder)
    if name in run.rsa + run.time_rsa and "animacy" in params.extract_controls.models:
        yield lambda: why_no_animacy(read_stimuli(folder), folder)
    if name in run.given:
        yield partial(usable_stimuli, folder)
    if name in run.fmri:
        yield partial(read_roi_table, folder, None)
    if name in run.time_rdms:
        yield partial(check_time_rdms, folder)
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
    if study.bold and study.rois and with_bold:
        fmri = (params.preprocess_fmri, params.define_rois, params.estimate_betas)
        yield partial(check_study, folder, with_bold, study.bold, study.rois, *fmri)
    if study.meg and with_meg:
        yield from _recording_checks(name, folder, with_meg, study.meg, params)


def _recording_checks(
    name: str, folder: Path, subjects: list[str], meg: MegStudy, params: Parameters
) -> Iterator[Check]:
    run, settings = params.run, (params.preprocess_meg, params.studies[name].decode, params.decode_meg)
    yield partial(check_recordings, name, folder, subjects, meg, *settings, summarised=name in run.decoding)
    if name in run.sources:
        yield partial(check_sources, folder, subjects, meg)
    for subject in subjects:
        if name in run.fusion + run.time_rsa and name not in run.time_rdms:
            yield partial(check_fusion, folder, subject, meg, params.fuse_modalities.drift_terms)
        if name in run.sensor_encoding:
            yield partial(check_sensor_encoding, folder, subject, meg)


def _check_images(folder: Path) -> None:
    refuse(gather(partial(load_image, path) for path in image_paths(read_stimuli(folder), folder)))
