"""The match of one RDM, or of one reweighted layer, with the recordings at each time.

Each time goes through the functions that `fit_rsa` uses for an ROI. Recordings are subjects × times × pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brainlayers.core.arrays import Array
from brainlayers.numerics.courses.estimates import Sample
from brainlayers.numerics.rdms.scoring import bootstrap_fitted_scores, bootstrap_scores, whole
from brainlayers.numerics.stats.bootstrap import Scores
from brainlayers.numerics.stats.significance import MIN_SUBJECTS
from brainlayers.numerics.weighting.ceilings import cross_validated_step_up, sampled_ceilings
from brainlayers.numerics.weighting.ridge import ChannelRidge, ObjectSplit
from brainlayers.numerics.weighting.weighted import ridge_folds


@dataclass(frozen=True)
class Course:
    """A match over time. Its errors are over objects and, if there are enough of them, over subjects."""

    samples: Array
    """times × subjects × (1 + samples of objects), the data first."""
    band: Array
    """2 × times: the ends of the mean's 95% interval at each time. NaN with too few objects."""
    draws: Array
    """samples × times: other curves that the mean might have been."""

    @property
    def by_subject(self) -> Array:
        """subjects × times."""
        return self.samples[..., 0].T

    @property
    def mean(self) -> Array:
        return self.by_subject.mean(axis=0, dtype=float)


def plain_course(rdm: Array, recorded: Array, counts: Array, seed: int) -> Course:
    """Spearman's r with `rdm`, on the data and on the bootstrap samples × objects of `counts`."""
    return course_of(bootstrap_scores([whole(rdm, now) for now in recorded.swapaxes(0, 1)], counts), seed)


def weighted_course(
    ridge: ChannelRidge, splits: Sequence[ObjectSplit], recorded: Array, counts: Array, seed: int
) -> Course:
    """Spearman's r on held-out objects and subjects, with the channels weighted anew at each time."""
    # All times are targets of one fit, so that each fold is factorised once.
    folds = ridge_folds(ridge, splits, list(recorded.swapaxes(0, 1)))
    return course_of(bootstrap_fitted_scores(folds, counts), seed)


def course_of(scores: Scores, seed: int) -> Course:
    """From one of `scores` for each time."""
    samples = scores.samples.astype(np.float32)
    draws = scores.resampled.mean(axis=1).T
    if scores.by_subject.shape[1] >= MIN_SUBJECTS:
        subjects = Sample([scores.by_subject.T], of_folds=False)
        draws = draws + subjects.draws(len(draws), [seed, 2]) - subjects.mean
    else:
        scores = scores.of_these_subjects()
    return Course(samples, scores.interval().T.clip(-1, 1), draws)


def ceilings(recorded: Array, halves: Array | None, test_sets: Sequence[Array], counts: Array) -> Array:
    """2 × times: the lower and the upper noise ceiling on the pairs of `test_sets`.

    A lone subject's come from `halves`, 2 × times × pairs of cross-validated distances, or else are NaN.
    """
    bounds = []
    for time, now in enumerate(recorded.swapaxes(0, 1)):
        own = None if halves is None else halves[:, time, None]
        step_up = cross_validated_step_up(now, own)
        # The ceilings' own intervals are not kept, so the fewest samples will do.
        bounds.append(sampled_ceilings(now, own, test_sets, counts[:2], step_up).bounds[:, 0])
    return np.transpose(bounds)
