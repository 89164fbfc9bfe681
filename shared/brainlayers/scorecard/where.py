"""A study's fit and area order, from its RSA results."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from brainlayers.core.arrays import Array
from brainlayers.core.errors import listing
from brainlayers.core.store import Store
from brainlayers.rsa.scoring import FITTED_INFLATION, MIN_OBJECTS_FIXED
from brainlayers.scorecard.estimates import Estimate, Found, estimate_gain, estimate_order, estimate_share
from brainlayers.scorecard.families import Family
from brainlayers.scorecard.layers import layer_places
from brainlayers.scorecard.measures import best_depths, fit_share, order_agreement
from brainlayers.scorecard.settings import ScorecardSettings
from brainlayers.stats.bootstrap import Scores
from brainlayers.stats.significance import ALPHA


class AreaScores:
    """The scores of every layer in the ROIs that can tell models apart."""

    def __init__(self, rsa: Store, settings: ScorecardSettings) -> None:
        self.notes: list[str] = []
        self.measure = settings.measure
        if self.measure == "weighted" and (
            "samples/weighted" not in rsa or rsa.attrs["held_out"] != "objects"
        ):
            self.measure = "unweighted"
            self.notes.append(
                "Scores are unweighted, because no weighted fit was tested on held-out objects."
            )
        self._n_objects = rsa.attrs["n_objects"]
        self._inflation = FITTED_INFLATION if self.measure == "weighted" else 1.0
        rois = dict(self._usable_rois(rsa)) if f"samples/{self.measure}" in rsa else {}
        self.rois = list(rois)
        self.models: list[str] = []
        if not rois:
            return
        samples = xr.concat(list(rois.values()), "roi", join="outer", coords="minimal", compat="override")
        self._scores = samples["scores"].transpose("roi", "entry", "subject", "sample").values.astype(float)
        self._ceilings, self._owners = samples["ceiling"].values, samples["model"].values
        self._depths = layer_places(rsa, samples)["depth"].to_numpy()
        self.models = list(dict.fromkeys(self._owners))
        self._levels = np.array([level_of(roi, settings.areas) for roi in rois])
        self._has_ceiling = (self._ceilings > 0).all(axis=1)
        for left_out, why in [
            (self._levels < 0, "area order, as score_models.areas lacks them"),
            (~self._has_ceiling, "fit, for want of a noise ceiling that is surely above zero"),
        ]:
            if left_out.any():
                self.notes.append(f"Not in the {why}: {listing(np.array(self.rois)[left_out])}.")

    def estimates(self, families: Sequence[Family]) -> Found:
        seeds = {
            f.name: [self._owners == model for model in f.members if model in self.models] for f in families
        }
        scored = [family for family in families if seeds[family.name]]
        if scored and self._has_ceiling.any():
            shares = {family.name: self._shares(seeds[family.name]) for family in scored}
            for family in scored:
                own = shares[family.name]
                yield family.name, "fit", estimate_share(own, self._n_objects, self._inflation)
                if family.twin in shares:
                    gain = estimate_gain(own, shares[family.twin], self._n_objects, self._inflation)
                    yield family.name, "training_gain", gain
        for family in scored:
            if order := self._area_order(seeds[family.name]):
                yield family.name, "area_order", order

    def _shares(self, seeds: list[Array]) -> Array:
        scores, ceilings = self._scores[self._has_ceiling], self._ceilings[self._has_ceiling]
        return _of_measured_subjects([fit_share(scores[:, layers], ceilings) for layers in seeds])

    def _area_order(self, seeds: list[Array]) -> Estimate | None:
        scores, levels = self._scores[self._levels >= 0], self._levels[self._levels >= 0]
        if len(set(levels)) < 2 or any(len(set(self._depths[layers])) < 2 for layers in seeds):
            return None
        depths = (best_depths(scores[:, layers], self._depths[layers]) for layers in seeds)
        agreements = _of_measured_subjects([order_agreement(own, levels) for own in depths])
        return estimate_order(agreements, len(set(levels)), self._n_objects) if agreements.size else None

    def _usable_rois(self, rsa: Store) -> Iterator[tuple[str, xr.Dataset]]:
        rois, least_p = rsa.table("rois"), rsa.table("scores").groupby("roi")["p"].min()
        pooled = rsa.settings["fit_rsa"]["pool_subjects"]
        for number, (roi, ranked) in enumerate(zip(rois["roi"], rois["ranked"], strict=True)):
            samples = rsa.read(f"samples/{self.measure}/roi{number}")
            if pooled and samples.sizes["subject"] == 1:
                # A pool is named after its members, who need not be the same in every ROI.
                samples = samples.assign_coords(subject=["pooled"])
            p = len(rois) * self._bootstrap_p(samples) if np.isnan(least_p[roi]) else least_p[roi]
            if ranked and p <= ALPHA:
                yield roi, samples
            else:
                why = "no layer is shown to fit it" if ranked else "it is not shown to be reliable"
                self.notes.append(f"{roi} is left out, because {why}.")

    def _bootstrap_p(self, samples: xr.Dataset) -> float:
        """That any layer fits, with Bonferroni's correction: for fits that have no permutation test."""
        values = samples["scores"].values.astype(float)
        scores = Scores(values[..., 0], values[..., 1:], self._n_objects, MIN_OBJECTS_FIXED, self._inflation)
        return len(values) * np.where(scores.mean > 0, scores.of_these_subjects().p(), 1).min()


def level_of(roi: str, areas: Sequence[Sequence[str]]) -> int:
    """The index of the level that names `roi`, or else a word of it; −1 unless there is just one."""
    for names in ({roi.casefold()}, set(re.split(r"[\W_]+", roi.casefold()))):
        if found := [n for n, level in enumerate(areas) if names & {area.casefold() for area in level}]:
            return found[0] if len(found) == 1 else -1
    return -1


def _of_measured_subjects(seeds: list[Array]) -> Array:
    """seeds × subjects × samples, without the subjects who lack the ROIs that the measure needs."""
    return np.array(seeds)[:, np.isfinite(seeds[0][:, 0])]
