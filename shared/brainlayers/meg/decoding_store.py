"""Reading a study's decoding results, for the stages that build on them."""

from pathlib import Path

import pandas as pd
import xarray as xr

from brainlayers.core.store import Store
from brainlayers.meg.labels.settings import DecodeSettings

KIND = "decoding"


class DecodingStore(Store):
    """Everything here is stimulus-locked. docs/decoding.md gives the whole layout."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, KIND)
        self._curves = self.read("stimulus")
        self.features: list[str] = self._curves["feature"].values.tolist()
        self.n_folds = DecodeSettings(**self.attrs.get("decode_meg", {})).n_folds

    def images(self) -> pd.DataFrame:
        """`n_images`, `held_out` and the `p` of the test over images, for each feature of the images."""
        empty = pd.DataFrame(columns=["feature", "n_images", "held_out", "p"])
        return (self.table("images") if "images" in self else empty).set_index("feature")

    def peaks_ms(self) -> dict[str, float]:
        """When the group's mean score is highest."""
        return {feature: self.attrs["metrics"][feature]["peak_ms"] for feature in self.features}

    def p(self, feature: str) -> float | None:
        """Whether the feature is decodable at some time, corrected. None where it could not be tested."""
        return self.attrs["metrics"][feature]["p"]

    def effects(self, feature: str) -> xr.DataArray:
        """subject × time (s) scores less chance, for the subjects who have the feature."""
        curves = self._curves.sel(feature=feature)
        return (curves["scores"] - curves["chance"]).dropna("subject")
