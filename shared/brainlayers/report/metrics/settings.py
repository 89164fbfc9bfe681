"""`run` in params.yaml: what each stage runs on. `brainlayers add` fills it in."""

from brainlayers.core.params import Name, Settings
from brainlayers.core.plan import Recording


class Pairing(Settings):
    study: Name
    """A name under `run.rsa`."""
    model: Name
    """A name under `train_cnn`."""


class RunSettings(Settings):
    examples: list[Name] = []
    """Real examples to download: `objects92`, `haxby`, `meg_sample`."""
    bold: dict[Name, Recording] = {}
    """Subjects with BOLD runs, raw or from fMRIPrep."""
    fmri: list[Name] = []
    """Studies whose responses are estimated from the subjects under `bold`."""
    given: list[Name] = []
    """Studies whose responses are given, in `rdms/` or `responses/`."""
    rsa: list[Name] = []
    """Studies with responses and images, to compare with `rsa_models` and the control models."""
    rsa_models: list[Name] = []
    """Networks for RSA. The report leads with the first."""
    ceilings: list[Name] = []
    """Studies with responses but no images: RDMs and noise ceilings only."""
    encoding: list[Name] = []
    """Studies under `rsa` whose single voxels or units are predicted from each layer."""
    searchlight: list[Name] = []
    """Studies under both `rsa` and `fmri` in which each layer's match is mapped."""
    checkpoints: dict[Name, Pairing] = {}
    """Trained networks whose fit to a study is followed over training."""
    categories: list[Name] = []
    """Studies whose categories are decoded from each ROI."""
    layer_categories: list[Name] = []
    """Studies under `rsa` whose categories are decoded from each layer."""
    meg: dict[Name, Recording] = {}
    """Subjects with MEG or EEG, raw or as epochs."""
    decoding: list[Name] = []
    """Studies whose subjects under `meg` are summarised."""
    sources: list[Name] = []
    """Studies under `decoding` with forward models or anatomy."""
    behaviour: list[Name] = []
    """Studies with a behaviour.tsv."""
    sensors: list[Name] = []
    """Studies whose stimulus features are decoded from the layers of `sensor_models`."""
    sensor_models: list[Name] = []
    """Networks to project onto virtual sensors."""
    toy_models: list[Name] = []
    """Character studies on which the toy architectures and the 14-edge model run."""
    order: dict[Name, Name] = {}
    """For a study under `decoding`, the study under `sensors` whose layer order is compared with it."""
    fusion: list[Name] = []
    """Studies under `rsa`, and under `meg` or `time_rdms`, whose RDMs over time are matched with their ROIs
    and layers."""
    time_rdms: list[Name] = []
    """Studies whose RDMs over time are given, in a `time_rdms` file."""
    time_rsa: list[Name] = []
    """Studies without ROIs, under `meg` or `time_rdms`, whose RDMs over time are matched with `rsa_models`
    and the control models."""
    sensor_encoding: list[Name] = []
    """Studies under `meg`, and under `rsa` or `time_rsa`, whose sensors are predicted from each layer."""
