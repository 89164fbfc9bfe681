"""Calibration of RSA's shortcuts for large studies: blocks of objects, and fewer draws for many ROIs.

The data sets are those of `rsa.py`. Most designs have smaller blocks than any study gets, which is quicker
and strains the approximations more. All designs were committed before they were first run.

Two nulls of unique variance failed on their first run, and now stand beside the nulls that replaced them.
- A correlation RDM holds nothing of each pattern's mean. A layer and a brain that hold the pixels' mean share
  a feature that the given model lacks, and with enough objects the test finds it. The null that replaced
  this one has pixels without a mean. They still differ in length, which the RDM lacks too.
- Random weights give the layer and the brain each their own emphasis on the pixels. By chance these agree a
  little, for all objects, and with hundreds of objects the test finds that. It does so on all pairs too.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from benchmarks.calibration.cells import Cell
from benchmarks.calibration.rsa import N_PERMUTATIONS, DataSet, Design, Outcome, Trial, design_cells
from brainlayers.analyses.rsa.unique_nuisance import Nuisance
from brainlayers.analyses.rsa.unique_variance import semipartial_scores
from brainlayers.core.arrays import Array
from brainlayers.numerics.rdms.distances import correlation_rdm, layer_rdms, square
from brainlayers.numerics.rdms.hypotheses import hypothesis_rdms
from brainlayers.numerics.rdms.pairs import Pairs, all_pairs, random_blocks
from brainlayers.numerics.rdms.permutation import agreements, family_p, largest_p, permutation_p
from brainlayers.numerics.rdms.samples import Samples
from brainlayers.numerics.rdms.scoring import bootstrap_fitted_scores, fixed_scores
from brainlayers.numerics.stats.bootstrap import Scores
from brainlayers.numerics.stats.ranks import standard_ranks
from brainlayers.numerics.weighting.permuted import PermutedTargets
from brainlayers.numerics.weighting.ridge import ChannelRidge
from brainlayers.numerics.weighting.splits import ObjectSplit, block_splits, draw_splits
from brainlayers.numerics.weighting.weighted import Targets, fixed_folds, null_relabellings, ridge_folds

# Each with the size of its blocks; None for the default.
BLOCK_DESIGNS = {
    Design(100, 3, "heavy-tailed", clustered=True): 20,
    Design(240, 1, "smooth", trait="striped"): 12,
    Design(405, 1, clustered=True): None,
}
# In the smallest blocks, which are too many to be permuted one by one.
OWN_IMAGES_DESIGN = Design(1300, 4, "smooth", clustered=True, trait="own images")
_SHARED_IMAGES = 100
ATLAS_DESIGNS = (Design(40, 3, "smooth", clustered=True), Design(64, 1, "heavy-tailed"))
# For nuisance models that are given as RDMs. The last was added with the null without a mean.
FRESH_DESIGNS = (Design(28, 2, clustered=True), Design(80, 4, clustered=True), Design(56, 6, clustered=True))
_ATLAS_ROIS = 12
# Of the 8 channels.
_COMPONENTS = 3


def block_trial(size: int | None, data: DataSet) -> Trial:
    return _in_blocks(data, random_blocks(data.design.n_objects, 5, data.seed, size=size), 0)


def own_images_trial(data: DataSet) -> Trial:
    """All subjects saw a few images, and each of the rest was seen by one."""
    n, subjects = data.design.n_objects, np.arange(data.design.n_subjects)[:, None]
    seen_by = np.where(np.arange(n) < _SHARED_IMAGES, -1, np.arange(n) % len(subjects))
    pairs = random_blocks(n, 5, data.seed, size=10, alike=seen_by)
    saw = (seen_by < 0) | (seen_by == subjects)
    gaps = np.where(saw[:, pairs.first] & saw[:, pairs.second], 0, np.nan)
    return _in_blocks(data, pairs, gaps)


def _in_blocks(data: DataSet, pairs: Pairs, gaps: Array | float) -> Trial:
    """`gaps` is added to the subjects × pairs."""
    where = "In blocks"
    samples, brain = Samples(data.counts, pairs), data.brain()[:, pairs.among_all] + gaps
    yield from _weighted(data, brain, block_splits(pairs, 5), where)
    rdms = [layer_rdms([own], np.arange(len(own)), pairs=pairs).unweighted for own in (data.a, data.b)]
    yield from _comparison(fixed_scores(np.array(rdms), brain, samples), where, "fixed")
    noise = standard_ranks(np.vstack([data.brain(signal=0)[:, pairs.among_all] + gaps for _ in range(2)]))
    p = permutation_p(agreements([noise], N_PERMUTATIONS, data.seed, pairs))[0]
    yield Outcome(f"{where}: the ceiling is above zero", "false positives"), p
    yield from _unique(data, samples, where, beside="random weights on the pixels", gaps=gaps)
    yield from _unique(data, samples, where, evenly=True, gaps=gaps)


def atlas_trial(data: DataSet) -> Trial:
    n, where = data.design.n_objects, "With fewer draws"
    yield from _weighted(data, data.brain(), draw_splits(n, 5, 2, data.seed), where)
    # Neighbouring ROIs share half of their noise, and the last has a signal.
    noise = [np.vstack([data.brain(signal=0) for _ in range(2)])[:3] for _ in range(_ATLAS_ROIS)]
    rois = [own + before for own, before in zip(noise[1:], noise, strict=False)]
    rois.append(np.vstack([data.brain(), data.brain()])[:3])
    statistics = agreements([*map(standard_ranks, rois)], N_PERMUTATIONS, data.seed)
    p, test = largest_p(statistics, permutation_p(statistics)), f"{where}: some ROI's ceiling is above zero"
    yield Outcome(test, "false positives"), p[:-1].min()
    yield Outcome(test, "power"), p[-1]


def _weighted(data: DataSet, brain: Array, splits: list[ObjectSplit], where: str) -> Trial:
    pairs, objects = splits[0].pairs, np.arange(data.design.n_objects)
    layers = [data.a, data.b, data.categorical_layer(), data.unrelated_layer()]
    rdms = [layer_rdms([layer], objects, pairs=pairs) for layer in layers]
    ridges, targets = (
        [ChannelRidge(own.channels, splits, own.plain) for own in rdms],
        Targets([brain], splits),
    )
    folds = [ridge_folds(ridge, splits, targets)[0] for ridge in ridges[:2]]
    samples = Samples(data.counts, pairs)
    yield from _comparison(bootstrap_fitted_scores(folds, samples), where, "reweighted")
    hypotheses = [fixed_folds(own.unweighted, splits, targets)[0] for own in rdms[:2]]
    yield from _comparison(bootstrap_fitted_scores(hypotheses, samples), where, "hypothesis")
    for name, relabelling in null_relabellings(pairs, data.categories, N_PERMUTATIONS, data.seed).items():
        test, null = PermutedTargets([brain], relabelling), 3 if name == "p" else 2
        fits = [test.fits(ridges[n].leading(_COMPONENTS) if pairs.complete else ridges[n]) for n in (null, 0)]
        fits.append(test.fixed_fits(rdms[null].unweighted, splits[:1]))
        statistics, within = np.vstack(fits), " within categories" * (name != "p")
        p = permutation_p(statistics)
        yield Outcome(f"{where}: a reweighted model fits{within}", "false positives"), p[0]
        yield Outcome(f"{where}: a reweighted model fits{within}", "power"), p[1]
        yield Outcome(f"{where}: a hypothesis fits{within}", "false positives"), p[2]
        yield Outcome(f"{where}: either fits{within}", "false positives"), family_p(statistics)[::2].min()


def _comparison(scores: Scores, where: str, kind: str) -> Trial:
    """Both models are equally good."""
    p = scores.differences(np.array([0]), np.array([1])).p()[0]
    yield Outcome(f"{where}: two {kind} models differ", "false positives"), p
    estimate = np.array([scores.mean[0], *scores.interval()[0]])
    yield Outcome(f"{where}: interval of a {kind} model's score", "coverage"), estimate


def _unique(
    data: DataSet,
    samples: Samples,
    where: str,
    metric: str = "",
    *,
    beside: str = "default",
    evenly: bool = False,
    with_mean: bool = True,
    gaps: Array | float = 0,
) -> Trial:
    """The brain and the first layer share only pixels and animacy. The second shares more."""
    rng, pairs, n = np.random.default_rng([data.seed, 1]), samples.pairs, data.design.n_objects
    pixels, more = rng.normal(size=(n, 40)) / np.arange(1, 41) ** 0.5, rng.normal(size=(n, 6))
    if not with_mean:
        pixels -= pixels.mean(axis=1, keepdims=True)
    animacy = np.eye(2)[1 * (data.categories == 0)]

    def mixed(*parts: Array) -> Array:
        patterns = sum(own @ rng.normal(size=(own.shape[1], 200)) for own in parts)
        if evenly:
            weights = rng.normal(size=(200, sum(own.shape[1] for own in parts)))
            patterns = np.hstack(parts) @ np.linalg.qr(weights - weights.mean(axis=0))[0].T * 200**0.5
        return correlation_rdm(patterns + rng.normal(size=(n, 200)), centre=True, pairs=pairs)

    nuisance = []
    for values in (pixels, animacy):
        own = layer_rdms([values[..., None]], np.arange(n), pairs=pairs, sketch=True)
        if metric:
            given = own.unweighted if metric == "correlation" else pdist(values, metric)
            own = hypothesis_rdms(square(given), np.arange(n), pairs)
        sketches = None if own.sketch is None else own.sketch[None]
        nuisance.append(Nuisance(own.unweighted[None], own.gram[None], True, pairs, sketches, bool(metric)))
    brain = np.array([mixed(pixels, animacy, 0.5 * more) for _ in range(data.design.n_subjects)]) + gaps
    layers = np.array([mixed(pixels, animacy), mixed(pixels, animacy, 0.5 * more)])
    null, planted = semipartial_scores(layers, nuisance, brain, samples, n).p_above_zero()
    yield Outcome(f"{where}: a layer explains unique variance", "false positives", beside), null
    yield Outcome(f"{where}: a layer explains unique variance", "power", beside), planted


def given_nuisance_trial(data: DataSet) -> Trial:
    samples = Samples(data.counts, all_pairs(data.design.n_objects))
    yield from _unique(data, samples, "Beyond RDMs of distances", "euclidean")
    yield from _unique(data, samples, "Beyond RDMs of squared distances", "sqeuclidean")
    where = "Beyond correlation RDMs"
    yield from _unique(data, samples, where, "correlation", beside="patterns with a mean that the RDM lacks")
    yield from _unique(data, samples, where, "correlation", with_mean=False)


def groups(n_sets: int) -> Iterator[list[Cell]]:
    for design in ATLAS_DESIGNS:
        yield design_cells(given_nuisance_trial, design, n_sets)
        yield design_cells(atlas_trial, design, n_sets)
    for design in FRESH_DESIGNS:
        yield design_cells(given_nuisance_trial, design, n_sets)
    for design, size in BLOCK_DESIGNS.items():
        yield design_cells(partial(block_trial, size), design, n_sets)
    yield design_cells(own_images_trial, OWN_IMAGES_DESIGN, n_sets)


def cells(n_sets: int = 400) -> list[Cell]:
    return [cell for group in groups(n_sets) for cell in group]
