"""What a study's size decides: its pairs, its random draws, and the memory and time that they take."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lcm, prod

from brainlayers.matching.settings import RsaSettings
from brainlayers.numerics.rdms.pairs import MOST_BUNDLES, count_blocks
from brainlayers.numerics.stats.significance import ALPHA
from brainlayers.numerics.weighting.sizes import INNER_PAIRS, ridge_bytes
from brainlayers.runtime.costs import Sizes

SHARED_BYTES = 3e9
"""What the layers that are fitted at one time may take together."""
MANY_ROIS = 50
FEW_COMPONENTS = 32
_FEW_PERMUTATIONS, _FEW_BOOTSTRAPS, _FEW_REPEATS = 199, 200, 2


@dataclass(frozen=True)
class Draws:
    """The random draws that are made, which with many ROIs are fewer than the settings ask for."""

    permutations: int
    ceiling_permutations: int
    bootstraps: int
    repeats: int
    reduced: bool
    """Whether there are fewer. Permutations then refit one repeat on `FEW_COMPONENTS` components."""


def in_blocks(n_objects: int, settings: RsaSettings) -> bool:
    return settings.fit == "ridge" and n_objects > settings.all_pairs_up_to


def keeps_scored_only(n_objects: int, share_seen: float, settings: RsaSettings) -> bool:
    """Whether a subject's predictions are kept only in their own cells. Steiger's test uses all."""
    return in_blocks(n_objects, settings) and share_seen < 0.5 and settings.comparison != "steiger"


def count_pairs(n_objects: int, settings: RsaSettings) -> int:
    n_blocks = count_blocks(n_objects, settings.ridge.folds) if in_blocks(n_objects, settings) else 1
    size, n_larger = divmod(n_objects, n_blocks)
    return n_blocks * size * (size - 1) // 2 + n_larger * size


def draws_for(n_objects: int, n_rois: int, settings: RsaSettings) -> Draws:
    blocks, repeats = in_blocks(n_objects, settings), settings.ridge.repeats
    many = n_rois * count_pairs(n_objects, settings) > settings.all_draws_up_to
    # In blocks permutations cost little, and only the stored samples of an atlas grow too large.
    if many and (n_rois > MANY_ROIS or not blocks):
        return Draws(
            min(settings.permutations, _FEW_PERMUTATIONS),
            _FEW_PERMUTATIONS,
            min(settings.bootstraps, _FEW_BOOTSTRAPS),
            1 if blocks else min(repeats, _FEW_REPEATS),
            True,
        )
    # With fewer, no ROI of a large atlas could pass after Holm's correction.
    enough = max(settings.permutations, round(n_rois / ALPHA))
    return Draws(settings.permutations, enough, settings.bootstraps, 1 if blocks else repeats, False)


class Workload:
    """The fit of `layers`, each channels × …, to `n_rdms` RDMs: the subjects, summed over the ROIs.

    Each of them has `share_seen` of the objects.
    """

    def __init__(
        self,
        n_objects: int,
        n_rois: int,
        n_rdms: int,
        layers: Sequence[Sequence[int]],
        settings: RsaSettings,
        share_seen: float = 1,
    ) -> None:
        self._n_objects, self._n_rois, self._n_rdms = n_objects, max(n_rois, 1), n_rdms
        self._layers, self._settings, self._blocks = layers, settings, in_blocks(n_objects, settings)
        self.n_pairs, self.draws = count_pairs(n_objects, settings), draws_for(n_objects, n_rois, settings)
        folds, lbfgs = settings.ridge.folds, settings.fit == "lbfgs"
        self._share = share_seen if keeps_scored_only(n_objects, share_seen, settings) else 1
        # For each RDM: the pairs that are tested, and those that are predicted for the inner folds.
        self._tested = self.n_pairs * (1 if self._blocks else self.draws.repeats / folds)
        self._inner = (folds - 1) * (min(self._tested, folds * INNER_PAIRS) if self._blocks else self._tested)
        if lbfgs:
            self._tested, self._inner = self.n_pairs * settings.lbfgs.draws / 4, 0

    def layer_bytes(self, shape: Sequence[int]) -> float:
        """At the peak of one layer's fit."""
        settings, lbfgs = self._settings, self._settings.lbfgs
        ridge = ridge_bytes(self._n_objects, shape[0], self.n_pairs, settings.ridge.folds, self.draws.repeats)
        if settings.fit == "lbfgs":
            return ridge + 8 * self._n_objects * min(lbfgs.draws * lbfgs.features, prod(shape))
        # Each penalty's inner predictions, and each group's products.
        groups = settings.ridge.folds * (settings.ridge.folds + 3) / 2
        per_rdm = 8 * self.n_pairs + 28 * self._inner / self.draws.repeats + 4 * groups * shape[0]
        # Three arrays of each bundle's products in its 16 orders.
        bundles = min(self._n_objects / 40, lcm(MOST_BUNDLES, settings.ridge.folds)) * self._blocks
        return ridge + self._n_rdms * per_rdm + 200 * bundles * self._n_rois * shape[0]

    @property
    def scoring_bytes(self) -> float:
        """At the peak of one ROI's scores."""
        return self.n_pairs * (250 * self._n_rdms / self._n_rois + 24 * len(self._layers))

    @property
    def memory(self) -> float:
        """Bytes, at the peak of the whole fit."""
        cells, draws, share = self._n_rdms * self.n_pairs, self.draws, self._share
        # The weighted fit's targets have every pair, and the RDMs only those that were seen.
        brain = (16 + 56 * share) * cells + (16 if share == 1 else 20) * self._n_objects * draws.bootstraps
        influences = self._n_objects * (5 * draws.repeats if share == 1 else 1)
        predictions = 4 * (self._tested * share + self._inner + influences)
        a_layer = self._n_rdms * (predictions + 16 * draws.bootstraps) + 50 * self.n_pairs
        # The largest layers are fitted first, when little is kept, and the ROIs are scored last.
        jobs = [*sorted(map(self.layer_bytes, self._layers), reverse=True), self.scoring_bytes]
        shared, n_layers = min(sum(jobs), SHARED_BYTES), len(self._layers)
        peaks = [min(1 + done, n_layers) * a_layer + job for done, job in enumerate(jobs)]
        return 4e8 + brain + max(*peaks, n_layers * a_layer + shared)

    @property
    def disk(self) -> float:
        """Bytes of `fit_rsa`'s store."""
        samples = 8 * len(self._layers) * self._n_rdms * self.draws.bootstraps
        return 1e6 + samples + self.n_pairs * (14 * self._n_rdms + 6 * len(self._layers))

    @property
    def seconds(self) -> float:
        """Roughly, on two cores that each multiply and add 2 × 10¹⁰ numbers a second."""
        draws, folds, n_pairs = self.draws, self._settings.ridge.folds, self.n_pairs
        refits = (
            15 * bool(draws.permutations)
            if self._blocks
            else draws.permutations * (1 if draws.reduced else 0.75)
        )
        size = 2 * n_pairs / max(self._n_objects, 1)
        products = 3000.0 * self._n_rdms * n_pairs
        for shape in self._layers:
            rank = min(shape[0], n_pairs)
            fit = n_pairs * rank * (rank / 2 + 2 * folds * self._n_rdms) + folds * (folds + 1) * rank**3 / 4
            products += draws.repeats * fit + 2 * refits * self._n_rois * n_pairs * (
                FEW_COMPONENTS if draws.reduced else rank
            )
            products += self._n_objects * prod(shape) * (size + 200) + 300 * n_pairs * shape[0]
            products += 6000 * self._n_rdms * self._tested * self._share + 1e6 * folds**2 * draws.repeats
        return 2 + products / 4e10

    def reading_seconds(self, sizes: Sizes) -> float:
        """For the RDMs of the responses and of their halves."""
        size = 2 * self.n_pairs / max(self._n_objects, 1)
        images = sizes.images * self._share
        return sizes.subjects * images * sizes.units * (4e-8 + 1e-10 * size) + 0.004 * self._n_rdms


def study_workload(sizes: Sizes, layers: Sequence[Sequence[int]], settings: RsaSettings) -> Workload:
    # Subjects who saw different images of the same objects may each have all the objects.
    share = min(1, (sizes.images_a_subject or sizes.images) / max(sizes.objects, 1))
    return Workload(sizes.objects, sizes.rois, sizes.rois * sizes.subjects, layers, settings, share)


def study_bytes(sizes: Sizes, layers: Sequence[Sequence[int]], settings: RsaSettings) -> float:
    """The peak of reading a study and of fitting `layers` to it.

    No ROI is taken to hold more than a third of a subject's units, unless there are fewer than three.
    """
    every = (sizes.images_a_subject or sizes.images) * sizes.units * sizes.subjects
    largest = every / min(max(sizes.rois, 1), 3)
    reading = responses_bytes(every, largest, largest / max(sizes.subjects, 1), settings)
    alone, fitting = (study_workload(sizes, own, settings) for own in ((), layers))
    return max(alone.memory + reading, fitting.memory + responses_bytes(every, 0, 0, settings))


def responses_bytes(every: float, of_roi: float, of_subject: float, settings: RsaSettings) -> float:
    """From the number of responses in all ROIs, in the one being read, and in one subject of it."""
    kept = 4 * every * keeps_patterns(settings)
    if settings.distance == "crossnobis":
        return 4 * kept + 48 * of_roi
    return kept + 16 * (of_roi if settings.pool_subjects else of_subject)


def keeps_patterns(settings: RsaSettings) -> bool:
    """Whether the responses stay in memory once their RDMs are made."""
    return settings.cka or settings.fit == "lbfgs"
