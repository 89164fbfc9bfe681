"""From raw files, the default pipeline recovers what objects_sim planted. `pytest -rP` shows the figures."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from brainlayers.core.store import Store, write_store
from brainlayers.examples.objects_sim.design import MAIN_TASK
from brainlayers.examples.objects_sim.subject import MOTION_COLUMNS, TRUTH
from brainlayers.fmri import beta_store, bold_store
from brainlayers.fmri.betas.settings import BetaSettings
from brainlayers.fmri.betas.subject import estimate_betas
from brainlayers.fmri.preprocess.runs import describe_runs
from brainlayers.fmri.preprocess.subject import preprocess
from brainlayers.fmri.roi_store import RoiStore
from brainlayers.fmri.runs.settings import BoldStudy, PreprocessSettings
from brainlayers.study.files.stimuli import read_stimuli

pytestmark = pytest.mark.pipeline

STUDY = "data/raw/objects_sim"
PLANTED = {"V1": "maxpool", "V2": "layer2", "LOC": "layer4"}
each_subject = pytest.mark.parametrize("subject", ["sub-01", "sub-02"])


def derived(root, stage, subject):
    return root / "data/derived" / stage / "objects_sim" / f"{subject}.zarr"


def planted(root, subject, name):
    return nib.load(root / STUDY / TRUTH / subject / f"{name}.nii.gz").get_fdata()


def found(root, subject, name):
    return nib.load(Store(derived(root, "define_rois", subject)).file(f"{name}.nii.gz")).get_fdata()


@pytest.fixture(scope="module")
def rsa(root):
    return Store(root / "data/results/objects_sim/rsa.zarr")


@each_subject
def test_motion_is_recovered_in_every_volume(root, subject):
    estimate = Store(derived(root, "preprocess_fmri", subject)).table("motion")
    truth = pd.read_csv(root / STUDY / TRUTH / subject / "motion.tsv", sep="\t")
    estimate, truth = (
        table.set_index(["run", "volume"])[list(MOTION_COLUMNS)] for table in (estimate, truth)
    )
    errors = (estimate - truth).abs().to_numpy()
    for unit, part in zip(("mm", "degrees"), np.hsplit(errors, 2), strict=True):
        print(f"Error in {unit}: largest {part.max():.3f}, root mean square {np.sqrt(np.mean(part**2)):.3f}")
    assert truth.abs().max().min() > 0.5
    assert errors.max() < 0.2


@each_subject
def test_the_visual_field_maps_are_recovered(root, subject):
    mapped = np.isfinite(planted(root, subject, "angle"))
    angle, eccentricity = (
        (found(root, subject, f"maps/{name}") - planted(root, subject, name))[mapped]
        for name in ("angle", "eccentricity")
    )
    angle = (angle + 180) % 360 - 180
    angle_error, eccentricity_error = np.sqrt(np.mean(np.square([angle, eccentricity]), axis=1))
    print(f"Root mean square: angle {angle_error:.1f}°, eccentricity {eccentricity_error:.2f}°")
    print(
        f"Within 10°: {np.mean(np.abs(angle) < 10):.0%} of voxels; largest error {np.abs(angle).max():.0f}°"
    )
    assert angle_error < 10
    assert eccentricity_error < 0.5


@each_subject
def test_the_localizer_finds_each_area(root, subject):
    dice = {}
    for area in ("LOC", "FFA", "OFA", "PPA", "TOS"):
        estimate, truth = found(root, subject, f"masks/{area}") > 0, planted(root, subject, area) > 0
        dice[area] = 2 * np.sum(estimate & truth) / (estimate.sum() + truth.sum())
    print("Dice:", ", ".join(f"{area} {value:.2f}" for area, value in dice.items()))
    assert min(dice.values()) > 0.7


@pytest.mark.parametrize(("roi", "layer"), PLANTED.items())
def test_the_planted_layer_fits_best(rsa, roi, layer):
    entry = rsa.attrs["metrics"][roi]["models"]["resnet18"]
    scores = pd.DataFrame(entry["layers"]).T
    split_half = rsa.table("rois").set_index("roi")["split_half"][roi]
    print(scores.astype(float).round(3), f"\nSplit-half RDM correlation: {split_half:.2f}")
    assert split_half == pytest.approx(0.6, abs=0.15)
    assert scores["unweighted"].idxmax() == layer
    assert entry["best_layer"] == layer
    assert scores["weighted"][layer] == pytest.approx(scores["unweighted"][layer], abs=0.08)
    assert scores["p"][layer] < 0.05


def test_nothing_fits_the_undriven_area(rsa):
    entry = rsa.attrs["metrics"]["undriven"]
    scores = rsa.table("scores").query("roi == 'undriven'")
    print(
        scores[["model", "layer", "measure", "score", "p"]].round(3), f"\np_ceiling {entry['p_ceiling']:.2f}"
    )
    assert entry["p_ceiling"] > 0.05
    assert all(model["best_layer"] is None for model in entry["models"].values())
    assert scores["score"].abs().max() < 0.1
    assert not (scores["p"] < 0.05).any()


def test_no_category_is_decoded_from_the_undriven_area(root):
    scores = Store(root / "data/results/objects_sim/categories.zarr").table("scores").set_index("name")
    assert scores["low"]["undriven"] <= 1 / 8 < scores["low"]["LOC"]


@pytest.fixture(scope="module")
def beta_accuracy(root, tmp_path_factory):
    """voxels × which of denoising and RETROICOR ran. All four have the same ROIs outside the noise pool."""
    subject, tmp_path = "sub-01", tmp_path_factory.mktemp("betas")
    masks = RoiStore(derived(root, "define_rois", subject)).masks
    stimuli = list(read_stimuli(root / STUDY).index)
    default = beta_store.BetaStore(derived(root, "estimate_betas", subject))

    def betas_of(bold_path, max_components):
        bold, out = bold_store.BoldStore(bold_path), tmp_path / f"betas{max_components}.zarr"
        settings = BetaSettings(max_components=max_components, hrf_delay=default.attrs["hrf_delay"])
        with write_store(out, beta_store.KIND) as store:
            estimate_betas(bold, masks.reindex(voxel=bold.voxels["voxel"], fill_value=False), settings, store)
        return beta_store.BetaStore(out)

    def accuracy(betas):
        """For each voxel of the planted areas, the correlation over images of its betas with the truth."""
        correlations = []
        for area in PLANTED:
            units = np.flatnonzero(planted(root, subject, area))
            truth = pd.DataFrame(np.load(root / STUDY / TRUTH / subject / f"{area}.npy"), stimuli, units)
            correlations.append(betas.patterns(area)["responses"].to_pandas().corrwith(truth, drop=True))
        return pd.concat(correlations)

    settings = PreprocessSettings(retroicor=False)
    with write_store(tmp_path / "bold.zarr", bold_store.KIND) as store:
        store.attrs["subject"] = subject
        preprocess(describe_runs(root / STUDY, subject, BoldStudy(task=MAIN_TASK), settings), settings, store)
    accuracies = {
        "both": accuracy(default),
        "retroicor": accuracy(betas_of(derived(root, "preprocess_fmri", subject), 0)),
        "denoising": accuracy(betas_of(tmp_path / "bold.zarr", BetaSettings().max_components)),
        "neither": accuracy(betas_of(tmp_path / "bold.zarr", 0)),
    }
    return pd.DataFrame(accuracies)


@pytest.mark.parametrize(
    ("better", "worse"),
    [("denoising", "neither"), ("retroicor", "neither"), ("both", "retroicor")],
)
def test_denoising_and_retroicor_each_improve_the_betas(beta_accuracy, better, worse):
    gain = beta_accuracy[better] - beta_accuracy[worse]
    print(f"{better}: {beta_accuracy[better].mean():.3f}, {gain.mean():.3f} ± {gain.sem():.3f} over {worse}")
    assert gain.mean() > 5 * gain.sem()


def test_retroicor_does_no_harm_on_top_of_denoising(beta_accuracy):
    """Nor does it help reliably, since both remove the same noise."""
    gain = (beta_accuracy["both"] - beta_accuracy["denoising"]).mean()
    print(f"both: {gain:.3f} over denoising")
    assert gain > -0.01
