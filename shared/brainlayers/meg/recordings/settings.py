"""The parameters of `preprocess_meg`, and the facts of a study that it needs."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from brainlayers.core.params import Settings

Hertz = Annotated[float, Field(gt=0, le=10_000)]
# An epoch spans its event, and lengths in milliseconds are refused.
Window = tuple[Annotated[float, Field(ge=-10, lt=0)], Annotated[float, Field(gt=0, le=20)]]


class MegStudy(Settings):
    """`studies.<name>.meg`"""

    source: Literal["epochs", "meg", "eeg"] | None = None
    """The folder to read a subject from. By default, the first of these three that the subject has."""
    task: str | None = None
    """The BIDS task of the experiment. Needed only if several tasks have events."""
    stimulus_column: str | None = None
    """The column of the events or metadata that names each trial's image. By default it is looked for."""
    onset_unit: Literal["seconds", "samples"] = "seconds"
    """What `onset` and `duration` count in the events. BIDS asks for seconds."""
    trigger_delay: float = Field(default=0.0, ge=-0.5, le=0.5)
    """Seconds from an event's onset until its stimulus really appeared."""
    trial_types: list[str] | None = None
    """The `trial_type` values, or event names of ready epochs, that start a trial; `face` also matches
    `face/famous`. By default, all."""
    response_types: list[str] = Field(default=["response", "button"])
    """The `trial_type` values that mark a response to the trial before, matched in the same way."""
    bad_channels: list[str] = Field(default=[])
    """Channels that are bad in every subject, besides those marked in the files."""
    eye_channels: list[str] = Field(default=[])
    """Channels that record the eyes, besides those typed or named so. They are decoded only as a control."""


class PreprocessMeg(Settings):
    """`preprocess_meg`. It applies to raw recordings: ready epochs are used as they are."""

    find_bad_channels: bool = True
    """Look for flat and noisy channels. Marked ones are always honoured."""
    maxwell: bool = True
    """Apply the Maxwell filter (SSS) to Neuromag recordings that have not had it."""
    maxwell_regularize: bool = True
    """Leave out the inner components that carry mostly noise, as MaxFilter does by default."""
    high_pass: Hertz | None = None
    """Hz. The paper's 0.5 spreads a lasting response to before its stimulus, so the default is none."""
    low_pass: Hertz = 40.0
    """Hz. At most 0.4 times `rate`."""
    rate: Hertz = 100.0
    """Samples a second in the epochs. The paper has 250."""
    stimulus_window: Window = (-0.2, 0.9)
    """Seconds around the stimulus. The paper has −0.3 to 1.5."""
    response_window: Window | None = (-0.4, 0.2)
    """Seconds around the response, or null for no such epochs. The paper has −1 to 0.5."""
    baseline: bool = True
    """Subtract each trial's mean before the stimulus, from both kinds of epoch."""

    @model_validator(mode="after")
    def _filters_fit(self) -> Self:
        if self.low_pass > 0.4 * self.rate:
            raise ValueError(f"low_pass must be at most {0.4 * self.rate:g} Hz, or resampling would alias.")
        if self.high_pass and self.high_pass >= self.low_pass:
            raise ValueError("high_pass must be below low_pass.")
        if self.stimulus_window[0] * self.rate > -2:
            raise ValueError("stimulus_window must start at least two samples before the stimulus.")
        return self
