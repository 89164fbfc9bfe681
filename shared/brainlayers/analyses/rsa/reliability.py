"""How far each ROI's data agree with themselves, and so whether models are ranked there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from brainlayers.core.arrays import Array
from brainlayers.matching.brain import Region, distance_table
from brainlayers.matching.settings import RsaSettings
from brainlayers.numerics.stats.significance import ALPHA, holm
from brainlayers.numerics.weighting.ceilings import (
    Ceilings,
    ceiling_p,
    cross_validated_step_up,
    sampled_ceilings,
    spearman_brown,
    split_half,
)
from brainlayers.runtime.parallel import spread

_BOUNDS = [f"{bound}{end}" for bound in ("lower", "upper") for end in ("", "_low", "_high")]


@dataclass(frozen=True)
class RoiReliability:
    split_half: Array
    """The correlation between halves, and its interval's ends."""
    of_whole: float
    """That correlation, stepped up to the whole data."""
    p: float
    ceilings: dict[str, Ceilings]
    """By measure."""


def judge_regions(
    regions: Sequence[Region], test_sets: Sequence[list[Array]], counts: Array, settings: RsaSettings
) -> list[RoiReliability]:
    """`test_sets` holds each ROI's pairs of the weighted fit's folds, and `counts` the bootstrap samples."""
    # With fewer, no ROI of a large atlas could pass after Holm's correction.
    enough = max(settings.permutations, round(len(regions) / ALPHA))
    settings = settings.model_copy(update={"permutations": enough})
    # Workers need no patterns.
    jobs = [
        (replace(region, patterns=()), region.distance, own)
        for region, own in zip(regions, test_sets, strict=True)
    ]
    return spread(partial(_judge, counts, settings), jobs, "Noise ceilings")


def roi_table(regions: Sequence[Region], reliability: Sequence[RoiReliability]) -> pd.DataFrame:
    """The data's verdict. An ROI that has no ceiling is ranked, and the report says so."""
    rois = distance_table(regions)
    rois.insert(1, "subjects", [len(region.rdms) for region in regions])
    rois.insert(2, "objects", [region.n_objects for region in regions])
    rois[["split_half", "split_half_low", "split_half_high"]] = [own.split_half for own in reliability]
    rois["p_ceiling"] = holm([own.p for own in reliability])
    lower = np.array([own.ceilings["unweighted"].bounds[0, 0] for own in reliability])
    rois["ranked"] = ~((rois["p_ceiling"] > ALPHA) | (lower <= 0))
    # Shared runs can only add agreement. Where they are unknown, the test can fail an ROI but not pass it.
    unknown = np.array([bool(region.patterns) and region.run_overlap is None for region in regions])
    rois["needs_runs"] = unknown & (rois["p_ceiling"] <= ALPHA)
    rois["p_ceiling"] = rois["p_ceiling"].mask(rois["needs_runs"])
    rois["kind"] = [region.kind for region in regions]
    rois["description"] = [region.description for region in regions]
    return rois


def ceiling_table(regions: Sequence[Region], reliability: Sequence[RoiReliability]) -> pd.DataFrame:
    rows = [
        (region.name, measure, *ceilings.bounds.flat)
        for region, own in zip(regions, reliability, strict=True)
        for measure, ceilings in own.ceilings.items()
    ]
    return pd.DataFrame(rows, columns=["roi", "measure", *_BOUNDS])


def _judge(counts: Array, settings: RsaSettings, job: tuple[Region, str, list[Array]]) -> RoiReliability:
    region, distance, test_sets = job
    rdms, halves = region.rdms, region.halves
    step_up = cross_validated_step_up(rdms, halves) if distance == "crossnobis" else spearman_brown
    half = split_half(halves, counts)
    pairs = {"unweighted": [np.arange(rdms.shape[1])], "weighted": test_sets}
    return RoiReliability(
        half,
        step_up(half)[0],
        ceiling_p(*region.tested, settings.permutations, settings.seed, region.run_overlap),
        {measure: sampled_ceilings(rdms, halves, own, counts, step_up) for measure, own in pairs.items()},
    )
