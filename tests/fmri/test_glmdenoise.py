import time

import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import compute_regressor
from scipy.linalg import block_diag
from threadpoolctl import threadpool_limits

from benchmarks.glmdenoise import TR, simulate
from brainlayers.core.errors import InputError
from brainlayers.fmri.betas.glmdenoise import glmdenoise
from brainlayers.numerics.glm.design import design_matrix
from brainlayers.numerics.run_splits import pack_runs, split_runs
from brainlayers.runtime.run_threads import for_each_run


def test_reproduces_the_original_on_haxby(reference):
    original = np.load(reference / "reference/glmdenoise_haxby.npz")
    fit = glmdenoise(list(original["runs"]), list(original["designs"]), float(original["tr"]))
    assert fit.n_components == 7
    np.testing.assert_array_equal(fit.noise_pool, original["noise_pool"])
    # The original gives NaN for the empty voxels around the brain.
    np.testing.assert_allclose(fit.betas, np.nan_to_num(original["betas"]), atol=1e-3)
    np.testing.assert_allclose(100 * fit.r2, np.nan_to_num(original["r2"]), atol=1e-3)


def test_voxels_kept_out_of_the_pool_cannot_leak_into_others():
    rng = np.random.default_rng(0)
    designs = [rng.random((60, 20)) for _ in range(3)]
    shared = [rng.normal(size=(60, 2)) @ rng.normal(size=(2, 80)) for _ in designs]
    runs = [100 + noise + rng.normal(size=(60, 80)) / 3 for noise in shared]
    area, tuning = np.arange(80) < 30, rng.normal(size=(20, 80))
    driven = [run + x @ tuning * area / 2 for run, x in zip(runs, designs, strict=True)]

    def components(data, **options):
        return glmdenoise(data, designs, 1.0, max_components=4, **options).runs[0].noise[:, ~area]

    assert not np.allclose(abs(components(driven)), abs(components(runs)), atol=0.05)
    np.testing.assert_allclose(components(driven, outside_pool=area), components(runs, outside_pool=area))


@pytest.mark.parametrize(
    "shown",
    [
        ["1101000", "1010110", "0110000", "1110000"],
        ["1100000", "0011000", "1100100", "0011000", "0000010", "1100000", "0001000"],
    ],
    ids=["linked runs", "runs that fall into groups"],
)
def test_equals_refitted_least_squares_when_some_conditions_are_in_one_run_only(shown):
    rng = np.random.default_rng(0)
    shown, every = np.array([list(row) for row in shown]).astype(int), set(range(len(shown)))
    designs = [rng.random((40, 7)) * row for row in shown]
    betas, loadings = rng.normal(size=(7, 60)) * (np.arange(60) < 20), rng.normal(size=(2, 60))
    runs = [
        100 + x @ betas + rng.normal(size=(40, 2)) @ loadings + rng.normal(size=(40, 60)) / 4 for x in designs
    ]
    fit = glmdenoise(runs, designs, 1.0, max_components=9)  # Runs this short have only a mean for drift.

    centred = [run - run.mean(axis=0) for run in runs]
    pools = [y[:, fit.noise_pool] / np.linalg.norm(y[:, fit.noise_pool], axis=0) for y in centred]
    nuisance = [np.c_[np.ones(40), np.linalg.svd(pool)[0]] for pool in pools]

    def refit(train, count):
        model = np.c_[
            np.vstack([designs[n] for n in train]), block_diag(*(nuisance[n][:, : 1 + count] for n in train))
        ]
        return np.linalg.lstsq(model, np.vstack([runs[n] for n in train]))[0][:7]

    def left_over(n, series):
        unpredictable = np.c_[np.ones(40), designs[n][:, shown.sum(axis=0) == 1]]
        return ((series - unpredictable @ np.linalg.lstsq(unpredictable, series)[0]) ** 2).sum(axis=0)

    predictable = np.flatnonzero(shown[:, shown.sum(axis=0) > 1].any(axis=1))
    for count in range(10):
        errors = sum(left_over(n, runs[n] - designs[n] @ refit(every - {n}, count)) for n in predictable)
        total = sum(left_over(n, runs[n]) for n in predictable)
        np.testing.assert_allclose(fit.r2[count], 1 - errors / total, atol=1e-4)
    percent = 100 / np.mean(runs, axis=(0, 1))
    assert fit.n_components > 0
    np.testing.assert_allclose(fit.betas[:6], refit(every, fit.n_components)[:6] * percent, atol=1e-3)
    assert np.isnan(fit.betas[6]).all()
    conditions, alone = fit.run_betas(1, np.arange(60))
    np.testing.assert_allclose(alone, refit([1], 0)[conditions] * percent, atol=1e-3)


def test_the_answer_does_not_depend_on_the_number_of_threads():
    runs = simulate(n_runs=4, n_run_types=2, n_voxels=1100)
    fits = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, "blas"):
            fits.append(glmdenoise(runs, [run.design for run in runs], TR, 3))
    np.testing.assert_array_equal(fits[0].r2, fits[1].r2)
    np.testing.assert_allclose(fits[0].betas, fits[1].betas, atol=1e-5)


def test_runs_that_do_not_fit_in_memory_together_take_turns():
    inside, crowds = [], []

    def work(number):
        inside.append(number)
        time.sleep(0.01)
        crowds.append(len(inside))
        inside.remove(number)
        return number

    with threadpool_limits(3, "blas"):
        assert for_each_run(work, 6, run_bytes=1e15, description="") == list(range(6))
    assert max(crowds) == 1


def test_denoising_improves_the_betas():
    runs = simulate(n_runs=6, n_run_types=2, n_voxels=400)
    planted, designs = runs[0].betas, [run.design for run in runs]
    plain, denoised = (glmdenoise(runs, designs, TR, most).betas[:, :200] - planted for most in (0, 10))
    assert denoised.std() < 0.8 * plain.std()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda runs, designs: designs[1].fill(0), "needs repeats"),
        (lambda runs, designs: runs[0].put(0, np.nan), "1 voxels hold NaN"),
        (lambda runs, designs: runs.append(runs.pop().T), "time × 5 voxels"),
        (lambda runs, designs: [np.copyto(x[:, 0], x[:, 1]) for x in designs], "always occur together"),
    ],
)
def test_refuses_what_it_cannot_fit(change, message):
    rng = np.random.default_rng(0)
    runs, designs = list(100 + rng.random((2, 30, 5))), list(rng.random((2, 30, 3)))
    change(runs, designs)
    with pytest.raises(InputError, match=message):
        glmdenoise(runs, designs, 2.0)


def test_onsets_between_volumes_match_nilearn():
    times = 2.0 * np.arange(30)
    events = pd.DataFrame({"onset": [3.1, 20.7], "duration": [1.25, 6.0], "name": "a"})
    ours = design_matrix(times, events, pd.Index(["a"]))[:, 0]
    theirs = compute_regressor([events["onset"], events["duration"], [1, 1]], "spm", times, oversampling=200)[
        0
    ]
    np.testing.assert_allclose(ours / ours.max(), theirs[:, 0] / theirs.max(), atol=0.005)


def test_halves_hold_every_image_of_the_papers_design():
    run_types = np.random.default_rng(0).permutation(np.arange(90) % 17)
    shown = run_types[:, None] == np.arange(1785) // 105
    halves = split_runs(shown)
    counts = [shown[halves == half].sum(axis=0) for half in (0, 1)]
    assert np.min(counts) >= 2
    assert np.abs(counts[0] - counts[1]).max() <= 1
    groups = pack_runs(shown)
    assert len(groups) == 6
    assert sorted(run for group in groups for run in group) == list(range(90))
    assert all(shown[group].sum(axis=0).max() == 1 for group in groups)


def test_finds_the_one_perfect_split_of_a_chain_of_runs():
    chain = np.eye(8, 7, dtype=bool) | np.eye(8, 7, -1, dtype=bool)
    shown = chain[[0, 3, 6, 1, 4, 7, 2, 5]]
    assert (shown[split_runs(shown) == 0].sum(axis=0) == 1).all()
