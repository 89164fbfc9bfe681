"""The settings of `decode_meg`."""

from typing import Literal

from pydantic import Field

from brainlayers.core.params import Settings


class StudyFeatures(Settings):
    """`studies.<name>.decode`: what to decode."""

    features: list[str] | None = Field(default=None, min_length=1)
    """Columns of the events or metadata, in any capitals. `null` takes all but the bookkeeping."""
    evidence: str | None = None
    """The graded evidence for `category`. `null` takes the column named `evidence`, if there is one."""
    category: str | None = None
    """The two classes whose decoder is regressed on `evidence`. `null` takes the column named `category`."""


class DecodeSettings(Settings):
    """`decode_meg`: how to decode."""

    folds: Literal["blocks", "stratified"] = "blocks"
    """`blocks` holds out whole runs or blocks where each keeps every class, so that slow drift cannot leak,
    and whole images for a feature of the images. `stratified`, the paper's, deals out trials at random,
    whatever their order or image."""
    n_folds: int = Field(default=5, ge=2, le=100)
    """The number of folds, or fewer where there are fewer runs or blocks."""
    alpha: float = Field(default=1.0, ge=1e-3, le=1e9)
    """The ridge penalty, for amounts."""
    c: float = Field(default=1.0, ge=1e-6, le=1e3)
    """The inverse penalty of the logistic regression, for classes."""
    predictions: Literal["log_odds", "probabilities"] = "log_odds"
    """The scale on which the category's predictions are regressed on evidence and category. The paper's
    `probabilities` saturate, which makes a strong linear code look categorical."""
    seed: int = Field(default=0, ge=0)
    """Seeds the folds, and the shuffling under `shuffle_labels`."""
