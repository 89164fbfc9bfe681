"""A study's fit and area order, from its RSA results."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import listing
from brainlayers.core.store import Store
from brainlayers.rsa.scoring import FITTED_INFLATION
from brainlayers.scorecard.estimates import Estimate, estimate_gain, estimate_order, estimate_share
from brainlayers.scorecard.families import Family
from brainlayers.scorecard.measures import best_depths, fit_share, order_agreement
from brainlayers.scorecard.settings import ScorecardSettings
from brainlayers.stats.significance import ALPHA


class AreaScores:
    """The scores of every layer in the ROIs that can tell models apart."""

    def __init__(self, rsa: Store, settings: ScorecardSettings) -> None:
        self._n_objects = rsa.attrs["n_objects"]
        self.measure = settings.measure if f"samples/{settings.measure}" in rsa else "unweighted"
        self._inflation = FITTED_INFLATION if self.measure == "weighted" else 1.0
        self.notes: list[str] = []
        rois = dict(self._usable_rois(rsa)) if f"samples/{self.measure}" in rsa else {}
        self.rois = list(rois)
        self.models: list[str] = []
        if not rois:
            return
        self._samples = xr.concat(
            list(rois.values()), "roi", join="outer", coords="minimal", compat="override"
        )
        self.models = list(dict.fromkeys(self._samples["model"].values))
        self._levels = np.array([level_of(roi, settings.areas) for roi in rois])
        if unplaced := [roi for roi, level in zip(rois, self._levels, strict=True) if level < 0]:
            self.notes.append(
                f"Not in the area order, as score_models.areas lacks them: {listing(unplaced)}."
            )

    def estimates(self, families: Sequence[Family]) -> Iterator[tuple[str, str, Estimate]]:
        """Each with its family's and its measure's name."""
        scores = {f.name: [self._scores(m) for m in f.members if m in self.models] for f in families}
        scores = {name: seeds for name, seeds in scores.items() if seeds}
        shares = {
            name: np.array([fit_share(own, self._samples["ceiling"].values) for own in seeds])
            for name, seeds in scores.items()
        }
        for name, twin in ((family.name, family.twin) for family in families if family.name in scores):
            yield name, "fit", estimate_share(shares[name], self._n_objects, self._inflation)
            if twin in shares:
                gain = estimate_gain(shares[name], shares[twin], self._n_objects, self._inflation)
                yield name, "training_gain", gain
            if order := self._area_order(scores[name]):
                yield name, "area_order", order

    def _area_order(self, seeds: list[Array]) -> Estimate | None:
        placed = self._levels >= 0
        n_levels = len(set(self._levels[placed]))
        if n_levels < 2 or any(own.shape[1] < 2 for own in seeds):
            return None
        depths = (best_depths(own[placed]) for own in seeds)
        agreements = np.array([order_agreement(own, self._levels[placed]) for own in depths])
        agreements = agreements[:, np.isfinite(agreements[0, :, 0])]
        return estimate_order(agreements, n_levels, self._n_objects) if agreements.size else None

    def _scores(self, model: str) -> Array:
        scores = self._samples["scores"].transpose("roi", "entry", "subject", "sample")
        return scores.values[:, self._samples["model"].values == model].astype(float)

    def _usable_rois(self, rsa: Store) -> Iterator[tuple[str, xr.Dataset]]:
        best_p = rsa.table("scores").groupby("roi")["p"].min()
        for number, roi in enumerate(rsa.table("rois").to_dict("records")):
            samples = rsa.read(f"samples/{self.measure}/roi{number}")
            if not roi["ranked"]:
                reason = "its responses are not shown to be reliable"
            elif not (samples["ceiling"] > 0).all():
                reason = "it has no noise ceiling that is surely above zero"
            elif best_p[roi["roi"]] > ALPHA:
                reason = "no layer of any model fits it"
            else:
                yield roi["roi"], samples
                continue
            self.notes.append(f"{roi['roi']} is left out, because {reason}.")


def level_of(roi: str, areas: Sequence[Sequence[str]]) -> int:
    """The index of the level that names `roi`, or else a word of it; −1 unless there is just one."""
    for names in ({roi.casefold()}, set(re.split(r"[\W_]+", roi.casefold()))):
        if found := [n for n, level in enumerate(areas) if names & {area.casefold() for area in level}]:
            return found[0] if len(found) == 1 else -1
    return -1
