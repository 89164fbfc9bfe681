"""The whole of params.yaml. Stages validate only their own sections, so that DVC reruns only them."""

from typing import Any

from pydantic import Field, create_model

from brainlayers.characters.settings import CharacterSettings
from brainlayers.core.params import Name, Settings
from brainlayers.examples.characters_sim.settings import SimulateCharacters
from brainlayers.examples.objects_sim.settings import ObjectStudySettings
from brainlayers.examples.rendering.fonts.settings import FontSettings
from brainlayers.examples.rendering.objects.settings import ObjectSettings
from brainlayers.fmri.betas.settings import BetaSettings
from brainlayers.fmri.rois.settings import RoiSettings, RoiStudy
from brainlayers.fmri.runs.settings import BoldStudy, PreprocessSettings
from brainlayers.meg.labels.settings import DecodeSettings, StudyFeatures
from brainlayers.meg.recordings.settings import MegStudy, PreprocessMeg
from brainlayers.networks.building.train_settings import TrainSettings
from brainlayers.networks.controls.settings import ControlSettings
from brainlayers.networks.extraction_settings import ExtractionSettings
from brainlayers.networks.model_settings import ModelSettings, OwnModelSettings
from brainlayers.plan.catalogue import ANALYSES
from brainlayers.plan.declaration import load
from brainlayers.plan.run import RunSettings
from brainlayers.report.scorecard.settings import ScorecardSettings


class Study(Settings):
    folder: str
    """The study folder, absolute or from the top of the repository. It is only ever read."""
    bold: BoldStudy | None = None
    """For a study with BOLD: which runs are which."""
    rois: RoiStudy | None = None
    """For a study with BOLD: what its localizer, retinotopy and masks are."""
    meg: MegStudy | None = None
    """For a study with MEG or EEG: its recordings and events."""
    decode: StudyFeatures | None = None
    """For a study with MEG or EEG: what to decode."""


class _Inputs(Settings):
    """The sections that are no one analysis's."""

    studies: dict[Name, Study]
    """Where each study is, and the facts about it that its files do not give."""
    run: RunSettings
    """What each stage runs on. `brainlayers add` fills it in."""
    shuffle_labels: bool
    """The null check: every analysis after preprocessing shuffles its labels, so effects should vanish."""
    models: dict[Name, ModelSettings]
    """Networks from timm, and untrained ones."""
    own_models: dict[Name, OwnModelSettings]
    """Your own networks."""
    train_cnn: dict[Name, TrainSettings]
    """Networks to train."""
    extract_layers: ExtractionSettings
    """Showing stimuli to a network."""
    extract_controls: ControlSettings
    """The control models."""
    preprocess_fmri: PreprocessSettings
    """From BOLD runs to aligned, masked time series."""
    define_rois: RoiSettings
    """Retinotopy and the localizer."""
    estimate_betas: BetaSettings
    """GLMdenoise."""
    preprocess_meg: PreprocessMeg
    """From raw recordings to epochs. Ready epochs are used as they are."""
    decode_meg: DecodeSettings
    """Each subject's decoding."""
    score_models: ScorecardSettings
    """The scorecard."""
    render_objects: dict[Name, ObjectSettings]
    """Training images of 3-D shapes, written to `data/raw/<name>/images.zip`."""
    render_fonts: dict[Name, FontSettings]
    """Training images of letters and digits, written to `data/raw/<name>/images.zip`."""
    render_characters: dict[Name, CharacterSettings]
    """Studies of morphed characters, stimuli only, written to `data/raw/<name>`."""
    simulate_objects: dict[Name, ObjectStudySettings]
    """Simulated studies with fMRI and EEG, written to `data/raw/<name>`."""
    simulate_characters: dict[Name, SimulateCharacters]
    """Simulated MEG studies, written to `data/raw/<name>`."""


_SECTIONS: dict[str, Any] = {
    section: (load(kind), Field(description=meaning))
    for analysis in ANALYSES
    for section, (kind, meaning) in analysis.settings.items()
}
Parameters: Any = create_model("Parameters", __base__=_Inputs, **_SECTIONS)
