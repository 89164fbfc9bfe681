import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from scipy.stats import pearsonr, spearmanr, ttest_1samp

from brainlayers.core.errors import InputError
from brainlayers.core.store import write_store
from brainlayers.fmri import beta_store
from brainlayers.fmri.selection.settings import SelectionSettings
from brainlayers.fmri.selection.spare_data import SpareImages, SpareRepeats, find_spare
from brainlayers.fmri.selection.voxels import select_units, write_selection
from brainlayers.numerics.reliability import reliability
from brainlayers.study.patterns import from_repeats, from_runs
from brainlayers.study.response_store import ResponseStore
from brainlayers.study.watching.index import write_index

DEFAULT = SelectionSettings()


def simulate(n_objects, n_views, n_repeats, signal, seed=0):
    """Betas with one voxel for each value of `signal`, and each stimulus's object."""
    rng = np.random.default_rng(seed)
    objects = pd.Series({f"o{o:02}v{v}": f"o{o:02}" for o in range(n_objects) for v in range(n_views)})
    tuning = np.repeat(rng.normal(size=(n_objects, len(signal))), n_views, axis=0) * signal
    trials = tuning[..., None] + rng.normal(size=(*tuning.shape, n_repeats))
    shown = ("run", "stimulus"), np.ones((n_repeats, len(objects)), bool)
    return from_repeats(trials, list(objects.index)).assign(shown=shown), objects


def save_betas(path, **rois):
    with write_store(path, beta_store.KIND) as store:
        store.attrs.update(subject=path.stem, rois=[], notes=[])
        for roi, data in rois.items():
            beta_store.write_roi(store, roi, data)
    return beta_store.BetaStore(path)


def selected(folder, betas, objects, settings):
    with write_store(folder / "responses.zarr", "responses") as store:
        write_selection(store, betas, objects, settings)
    return ResponseStore(folder / "responses.zarr")


def test_reliability_is_pearsons_r():
    halves = np.random.default_rng(0).normal(size=(2, 20, 5))
    assert_allclose(reliability(halves), pearsonr(*halves, axis=0).statistic)


def gains_in_noise(design, settings):
    """Reliability, the RDM's split-half ceiling, and identification above chance, in standard errors."""
    data, objects = simulate(*design, np.zeros(12_000))
    spare = find_spare([data], objects, settings) if settings.select_on == "spare_data" else None
    kept = select_units(data, spare, settings)["halves"].values
    gains = []
    for halves in np.array_split(kept, 20, axis=2):
        identified = cdist(*halves, "correlation").argmin(axis=1) == np.arange(halves.shape[1])
        ceiling = spearmanr(*(pdist(half, "correlation") for half in halves)).statistic
        gains.append([reliability(halves).mean(), ceiling, identified.mean() - 1 / len(identified)])
    print(design, settings, "mean gains:", np.mean(gains, axis=0).round(3))
    return ttest_1samp(gains, 0).statistic


@pytest.mark.parametrize("design", [(32, 4, 2), (32, 1, 8)], ids=["spare images", "spare repeats"])
@pytest.mark.parametrize("threshold", [0, 0.2])
def test_pure_noise_gains_nothing_by_default(design, threshold):
    assert (np.abs(gains_in_noise(design, SelectionSettings(min_reliability=threshold))) < 3).all()


def test_the_baselines_of_runs_do_not_sway_the_selection():
    data, objects = simulate(64, 4, 2, np.zeros(20_000))
    rng = np.random.default_rng(1)
    shown = rng.permutation(256) % 4 == np.arange(4)[:, None]
    data["halves"] += shown.T @ rng.normal(0, 0.3, (2, 4, 20_000))
    gains = {}
    for name, runs in {"ignored": np.ones_like(shown), "known": shown}.items():
        own = data.assign(shown=(("run", "stimulus"), runs))
        kept = select_units(own, find_spare([own], objects, DEFAULT), DEFAULT)
        gains[name] = ttest_1samp(reliability(kept["halves"].values), 0).statistic
    assert gains["ignored"] > 5 and abs(gains["known"]) < 3


def test_spare_repeats_leave_halves_that_share_no_run():
    rng, ids = np.random.default_rng(0), [f"{number:02}" for number in range(40)]
    runs = np.array([rng.permutation(10)[:8] for _ in ids])
    # Each run leaves its mark in a unit of its own.
    _, rest = SpareRepeats(0.25).split(from_runs(np.eye(10)[runs].swapaxes(1, 2), runs, ids))
    first, second = np.nan_to_num(rest["halves"].values).any(axis=1)
    assert first.any() and second.any() and not (first & second).any()
    assert_array_equal(rest["shown"].sum("run"), 6)


def test_pure_noise_is_reliable_and_identified_after_selection_on_all_data():
    voxels, ceiling, identification = gains_in_noise((32, 1, 8), SelectionSettings(select_on="all_data"))
    assert min(voxels, identification) > 10
    # Negating one half of a voxel turns r > 0 into r < 0 and leaves its RDM alone, so at this threshold, and
    # at no other, the RDM's ceiling gains nothing.
    assert abs(ceiling) < 3
    stricter = SelectionSettings(select_on="all_data", min_reliability=0.2)
    assert (gains_in_noise((32, 1, 8), stricter) > 3).all()


@pytest.mark.parametrize(
    ("design", "kind", "share"),
    [
        ((64, 6, 2), SpareImages, 1 / 6),
        ((8, 20, 2), SpareImages, 4 / 20),
        ((64, 27, 8), SpareImages, 1 / 27),
        ((40, 3, 20), SpareRepeats, 2 / 20),
        ((92, 1, 12), SpareRepeats, 2 / 12),
    ],
)
def test_images_or_else_repeats_are_set_aside_and_every_object_pays_alike(design, kind, share):
    data, objects = simulate(*design, np.ones(3))
    spare = find_spare([data, data], objects, DEFAULT)
    assert isinstance(spare, kind)
    assert spare.share == pytest.approx(share)
    assert find_spare([data, data], objects[::-1], DEFAULT) == spare
    trials_left = (
        spare.split(data)[1]["repeats"].isel(unit=0).count("repeat").to_series().groupby(objects).sum()
    )
    assert_allclose(trials_left, design[1] * design[2] * (1 - share))


@pytest.mark.parametrize("design", [(8, 1, 12), (92, 1, 4), (64, 2, 2), (64, 6, 1)])
def test_a_design_with_nothing_to_spare_keeps_all_voxels_and_says_so(design, tmp_path):
    data, objects = simulate(*design, np.zeros(10))
    store = selected(tmp_path, [save_betas(tmp_path / "sub-01.zarr", V1=data)], objects, DEFAULT)
    assert_array_equal(store.patterns("V1")["sub-01"]["responses"], data["responses"])
    assert "All voxels are kept" in store.attrs["notes"][0]


def test_only_images_in_both_halves_of_every_subject_are_set_aside():
    (first, objects), (second, _) = (simulate(40, 6, 2, np.ones(3), seed) for seed in (0, 1))
    first["halves"][:, 0::6] = second["halves"][:, 1::6] = np.nan
    spare = find_spare([first, second.drop_sel(stimulus=objects.index[2::6])], objects, DEFAULT)
    assert len(spare.stimuli) == 40
    assert {name[-1] for name in spare.stimuli} == set("345")


def test_no_roi_left_is_an_error_with_a_remedy(tmp_path):
    data, objects = simulate(8, 1, 4, np.zeros(10))
    settings = SelectionSettings(select_on="all_data", min_reliability=0.999)
    with pytest.raises(InputError, match=r"lower select_voxels\.min_reliability"):
        selected(tmp_path, [save_betas(tmp_path / "sub-01.zarr", V1=data)], objects, settings)


def test_the_stage_keeps_tuned_voxels_of_the_planned_subjects(run_stage, tmp_path):
    data, objects = simulate(40, 5, 2, np.repeat([2, 0], 50))
    (tmp_path / "study").mkdir()
    objects.rename("object").to_csv(tmp_path / "study/stimuli.tsv", sep="\t", index_label="stimulus_id")
    (tmp_path / "study/rois.tsv").write_text("roi,kind,description\nV1,animal,Macaque V1\n")
    write_index("toy", tmp_path / "study", tmp_path / "index")
    save_betas(tmp_path / "betas/sub-01.zarr", V1=data, flat=0 * data)
    save_betas(tmp_path / "betas/sub-02.zarr", LOC=data, V1=data)
    save_betas(tmp_path / "betas/sub-03.zarr", V1=data)
    plan = {name: {"study": "toy", "subject": name} for name in ("sub-01", "sub-02")}
    options = [
        "--roi-table",
        "index/roi_table.json",
        "--betas",
        "betas",
        "--stimuli",
        "index/stimuli.json",
        "--out",
        "out.zarr",
    ]
    done = run_stage("select_voxels", *options, params={"select_voxels": {}, "run": {"bold": plan}})
    assert done.returncode == 0, done.stderr
    store = ResponseStore(tmp_path / "out.zarr")
    assert (store.rois, list(store.patterns("V1"))) == (["V1", "LOC"], ["sub-01", "sub-02"])
    assert (store.kinds, store.descriptions["V1"]) == ({"V1": "animal", "LOC": "human"}, "Macaque V1")
    kept = store.patterns("V1")["sub-02"]
    assert (kept["unit"] < 50).sum() == 50
    assert 15 < (kept["unit"] >= 50).sum() < 35
    assert kept.sizes["stimulus"] == 160
    assert any("flat of sub-01 is left out" in note for note in store.attrs["notes"])
