"""From the voxels' scores to tidy tables of each ROI's ceiling, scores and best layers."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from brainlayers.analyses.encoding.model.correlation import p_above_zero, resampled
from brainlayers.analyses.encoding.model.fitting import LayerEncoding
from brainlayers.analyses.encoding.model.voxels import Targets, Voxels
from brainlayers.core.arrays import Array
from brainlayers.core.trees import Row
from brainlayers.numerics.stats.best_layer import choose_layer
from brainlayers.numerics.stats.bootstrap import Scores, object_counts
from brainlayers.numerics.stats.significance import ALPHA, holm

BOOTSTRAPS = 1000
# Each object also trains the fits that the other folds test, which can double the variance.
INFLATION = 2.0
_BEST = "roi model best_layer score low high share_of_ceiling p tied_layers"
_COMPARISONS = "roi model first second difference p p_these_subjects"


def summarise(targets: Targets, fits: Sequence[LayerEncoding], seed: int) -> dict[str, pd.DataFrame]:
    """The tables `rois`, `scores`, `best` and `layer_comparisons` of docs/encoding.md."""
    counts = object_counts(targets.n_objects, BOOTSTRAPS, seed)
    members: dict[str, list[int]] = {}
    for index, voxels in enumerate(targets.voxels):
        members.setdefault(voxels.roi, []).append(index)
    rois = pd.DataFrame([judge_roi([targets.voxels[i] for i in own], counts) for own in members.values()])
    rois["p_ceiling"] = holm(rois["p_ceiling"].mask(rois["confounded"]))
    rois["ranked"] = ~(rois["p_ceiling"] > ALPHA) & ~rois["confounded"]
    # Unknown runs make the test too liberal. Failing it still says something, and passing it does not.
    rois["p_ceiling"] = rois["p_ceiling"].where(rois["runs_known"])
    rois["ceiling"] = rois["ceiling"].where(rois["ranked"] & (rois["ceiling"] > 0))
    samples = {roi: layer_scores(targets, own, fits, counts) for roi, own in members.items()}
    scores = pd.concat([_scores(roi, fits, own) for roi, own in samples.items()])
    scores["share_of_ceiling"] = (
        scores["score"] / scores["roi"].map(rois.set_index("roi")["ceiling"]).to_numpy()
    )
    scores.loc[scores["roi"].isin(rois["roi"][rois["confounded"]]).to_numpy(), ["low", "high", "p"]] = np.nan
    scores["p"] = holm(scores.pop("p"))
    ranked = scores[scores["roi"].isin(rois["roi"][rois["ranked"]])]
    best, comparisons = rank_layers(
        (layers, samples[layers["roi"].iloc[0]]) for _, layers in ranked.groupby(["roi", "model"], sort=False)
    )
    return {
        "rois": rois,
        "scores": scores.reset_index(drop=True),
        "best": pd.DataFrame(best, columns=_BEST.split()),
        "layer_comparisons": pd.DataFrame(comparisons, columns=_COMPARISONS.split()),
    }


def rank_layers(models: Iterable[tuple[pd.DataFrame, Scores]]) -> tuple[list[Row], list[Row]]:
    """Each model's best layer, unless it predicts nothing by its score or `p`, and all comparisons.

    A model is a table of its layers' `score` and `p`, indexed by their places in the samples beside it.
    """
    best: list[Row] = []
    comparisons: list[Row] = []
    for layers, samples in models:
        place, choice, pairs = choose_layer(samples, layers.index.to_numpy(), layers["layer"].to_numpy())
        winner = layers.iloc[place].to_dict()
        comparisons += [winner | pair for pair in pairs]
        if winner["score"] > 0 and not winner["p"] > ALPHA:
            best.append(winner | choice)
    return best, comparisons


def judge_roi(subjects: Sequence[Voxels], counts: Array) -> Row:
    """Its size and its ceiling, with an uncorrected p-value. `counts` is bootstrap samples × objects."""
    row: Row = {
        "roi": subjects[0].roi,
        "subjects": len(subjects),
        "voxels": sum(len(s.units) for s in subjects),
    }
    row["runs_known"] = all(subject.baselines is not None for subject in subjects)
    row["confounded"] = any(subject.confounded for subject in subjects)
    measured = [subject.reliability for subject in subjects if subject.reliability]
    if len(measured) < len(subjects):
        return row | dict.fromkeys(["split_half", "ceiling", "p_ceiling"], np.nan)
    agreement = resampled(
        np.array([[own.split_half for own in measured]]),
        np.array([[own.influence for own in measured]]),
        counts,
        [own.n_objects for own in measured],
        inflation=1,
    )
    return row | {
        "split_half": agreement.mean[0],
        "ceiling": np.mean([own.ceilings.mean() for own in measured]),
        "p_ceiling": p_above_zero(agreement)[0],
    }


def layer_scores(
    targets: Targets, members: list[int], fits: Sequence[LayerEncoding], counts: Array
) -> Scores:
    """Each layer's mean score in the ROI whose subjects are these `members` of the targets' `voxels`."""
    return resampled(
        np.array([[fit.scores[index].mean() for index in members] for fit in fits]),
        np.array([fit.influences[members] for fit in fits]),
        counts,
        [len(np.unique(targets.object_of[targets.voxels[index].rows])) for index in members],
        INFLATION,
    )


def _scores(roi: str, fits: Sequence[LayerEncoding], samples: Scores) -> pd.DataFrame:
    """Indexed by the layers' places in `fits`."""
    low, high = samples.interval().clip(-1, 1).T
    names = {"roi": roi, "model": [fit.model for fit in fits], "layer": [fit.layer for fit in fits]}
    return pd.DataFrame(names | {"score": samples.mean, "low": low, "high": high, "p": p_above_zero(samples)})
