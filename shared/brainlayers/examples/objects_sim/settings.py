"""Settings of `simulate_objects`."""

from typing import Annotated

from pydantic import Field

from brainlayers.core.params import Name, Settings

Percent = Annotated[float, Field(ge=0, le=10)]
Latency = Annotated[float, Field(ge=50, le=350)]


class PlantedArea(Settings):
    layer: str
    """The layer whose units the area's voxels are."""
    amplitude: float = Field(gt=0, le=50)
    """The voxels' standard deviation over images, in percent of the baseline, for a stimulus left on. An
    image shown for 1.25 s reaches a quarter of it."""


class EegSettings(Settings):
    v1_ms: Latency = 80.0
    """When V1's response peaks, in milliseconds after the image."""
    v2_ms: Latency = 130.0
    """When V2's peaks."""
    loc_ms: Latency = 200.0
    """When LOC's peaks."""
    d_prime: float = Field(default=1.2, ge=0, le=10)
    """How far apart two objects lie at an area's peak, in standard deviations of one trial's noise. At 1.2,
    an ideal observer of all electrodes tells them apart on 73% of trials."""
    runs: int = Field(default=6, ge=2, le=20)
    """Each shows every image once, in a new order."""
    further_subjects: int = Field(default=4, ge=0, le=20)
    """People who have EEG and no scans. One person's electrodes resolve too little of an area to time it."""

    @property
    def latencies_ms(self) -> dict[str, float]:
        return {"V1": self.v1_ms, "V2": self.v2_ms, "LOC": self.loc_ms}


class ObjectStudySettings(Settings):
    """`simulate_objects.<name>`."""

    model: Name = "resnet18_pinned"
    """The network that the brain is made from. Published weights give the same brain on any processor, and an
    entry of its own keeps experiments on other models from changing it."""
    v1: PlantedArea = PlantedArea(layer="maxpool", amplitude=1.75)
    """What drives V1."""
    v2: PlantedArea = PlantedArea(layer="layer2", amplitude=2.4)
    """What drives V2."""
    loc: PlantedArea = PlantedArea(layer="layer4", amplitude=1.1)
    """What drives LOC."""
    subjects: int = Field(default=2, ge=1, le=7)
    """Each has its own voxels, haemodynamic delay, trial order and noise."""
    exemplars: int = Field(default=8, ge=1, le=8)
    """Objects in each of the 8 categories."""
    views: int = Field(default=6, ge=1, le=28)
    """Images of each object. The paper has 27 or 28."""
    repeats: int = Field(default=4, ge=2, le=6)
    """Runs that show each image. With fewer than 4, split halves cannot be denoised. The paper has 6."""
    images_per_run: int = Field(default=96, ge=8, le=105)
    """The most images in a run. A session alternates between two sets of images. The paper has 105."""
    repetition_time: float = Field(default=2.5, ge=1.25, le=2.5)
    """Seconds from one volume to the next. The paper has 1.25."""
    matrix: int = Field(default=24, ge=24, le=64, multiple_of=2)
    """Voxels of 3 mm along each side of a slice. The paper has 64."""
    slices: int = Field(default=12, ge=12, le=27)
    """The paper has 27."""
    retinotopy_cycles: int = Field(default=4, ge=3, le=10)
    """Whole cycles of each wedge and ring run, after a first half cycle. The paper has 10."""
    thermal_noise: Percent = 0.7
    """Standard deviation of the noise that is independent between voxels, in percent of the baseline."""
    shared_noise: Percent = 0.7
    """Standard deviation of the slow noise that voxels share, in percent."""
    physiological_noise: Percent = 0.9
    """Standard deviation of the artefacts of pulse and breathing together, in percent."""
    motion: float = Field(default=1.0, ge=0, le=2)
    """The largest offset between sessions along and about each axis, in mm and degrees. Movement within a
    session has a standard deviation of a third of it."""
    eeg: EegSettings = EegSettings()
    """Each subject's EEG, on the same images. It leaves the scans as they are."""
    seed: int = Field(default=0, ge=0)
    """Fixes the images and every subject."""

    @property
    def eeg_subjects(self) -> int:
        return self.subjects + self.eeg.further_subjects

    @property
    def planted(self) -> dict[str, PlantedArea]:
        return {"V1": self.v1, "V2": self.v2, "LOC": self.loc}
