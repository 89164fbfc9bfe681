"""The scorecard of a simulated study, in which the three layers of `net` drive V1, V4 and IT."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from brainlayers.core.store import Store, write_store
from brainlayers.networks.layer_store import Label, LayerStore
from brainlayers.report.sections.scorecard import build
from brainlayers.rsa.analysis import analyse
from brainlayers.rsa.brain import read_brain
from brainlayers.rsa.results import write_results
from brainlayers.rsa.settings import RsaSettings
from brainlayers.scorecard.results import scored_results, write_scorecard
from brainlayers.scorecard.settings import ScorecardSettings
from brainlayers.study import response_store
from brainlayers.study.response_store import ResponseStore, write_patterns
from tests.helpers import drawn, save_layers

IDS = [f"image{number}" for number in range(30)]
SETTINGS = {"own_seeds": {"net": ["net1", "net2"]}, "own_twins": {"net": "blank"}}


def fit_rsa(folder, n_subjects=6, shuffle=False, n_views=1, with_halves=True, **changes):
    rng = np.random.default_rng(0)
    layers = rng.normal(size=(3, len(IDS), 6, 4))
    networks = {name: layers + rng.normal(0, 0.2, layers.shape) for name in ("net", "net1", "net2")}
    networks |= {"backwards": layers[::-1], "blank": rng.normal(size=layers.shape), "flat": layers[:1]}
    # Each area at two steps, in the order of computing. The lowest fits at the last step, the others at once.
    noise = networks["blank"]
    networks["loop"] = [noise[0], layers[1], layers[2], layers[0], noise[1], noise[2]]
    labels = {"loop": [Label(f"layer{n}", f"area{n % 3}", 1 + n // 3) for n in range(6)]}
    for name, values in networks.items():
        named = {f"layer{depth}": layer.astype(np.float32) for depth, layer in enumerate(values)}
        save_layers(folder / f"{name}.zarr", name, IDS, named, labels.get(name, ()))

    def subject(signal):
        halves = signal.reshape(len(IDS), -1) + rng.normal(0, 0.7, (2, len(IDS), 24))
        arrays = {"halves": (("half", "stimulus", "unit"), halves)} if with_halves else {}
        return xr.Dataset(arrays | {"responses": (("stimulus", "unit"), halves.mean(0))}, {"stimulus": IDS})

    # Neither alphabetical nor the hierarchy's order; V4 lacks the first subject of several.
    rois = {"V4": layers[1], "IT": layers[2], "lh.V1": layers[0], "V2": 0 * layers[0], "mine": layers[1]}
    with write_store(folder / "responses.zarr", response_store.KIND) as store:
        for roi, signal in rois.items():
            subjects = range(roi == "V4" and n_subjects > 1, n_subjects)
            write_patterns(store, roi, {f"sub-{number}": subject(signal) for number in subjects})
    responses = ResponseStore(folder / "responses.zarr")
    models = [LayerStore(folder / f"{name}.zarr") for name in networks]
    settings = RsaSettings(bootstraps=100, permutations=199, ridge={"repeats": 1}, **changes)
    stimuli = pd.DataFrame({"object": [f"object{number // n_views}" for number in range(len(IDS))]}, IDS)
    brain = read_brain(responses, stimuli, settings, shuffle=shuffle)
    with write_store(folder / "rsa.zarr", "rsa", settings={"fit_rsa": settings}) as store:
        write_results(store, responses, models, brain, analyse(brain, models, settings))
    return Store(folder / "rsa.zarr")


def score(folder, results, **settings):
    with write_store(folder / "scorecard.zarr", "scorecard") as store:
        write_scorecard(store, scored_results(results), {}, ScorecardSettings(**SETTINGS, **settings))
    return Store(folder / "scorecard.zarr")


@pytest.fixture(scope="module")
def rsa(tmp_path_factory):
    return fit_rsa(tmp_path_factory.mktemp("rsa"))


@pytest.mark.parametrize("measure", ["weighted", "unweighted"])
def test_the_planted_order_is_recovered(rsa, tmp_path, measure):
    card = score(tmp_path, {"toy/rsa": rsa}, measure=measure)
    models = card.attrs["metrics"]["toy"]["models"]
    assert list(models) == ["net", "backwards", "blank", "flat", "loop"]
    assert models["loop"]["area_order"]["low"] > 0
    assert (models["net"]["seeds"], models["net"]["twin"]) == (3, "blank")
    assert models["net"]["area_order"]["rank"] == 1
    assert models["net"]["area_order"]["low"] > 0 > models["backwards"]["area_order"]["high"]
    assert models["blank"]["area_order"]["low"] < 0 < models["blank"]["area_order"]["high"]
    assert "area_order" not in models["flat"]
    assert models["net"]["training_gain"]["low"] > 0
    assert [models[name]["fit"]["rank"] for name in ("flat", "blank")] == [4, 5]
    notes = " ".join(card.attrs["studies"][0]["notes"])
    assert "V2 is left out" in notes
    assert "lacks them: mine" in notes


def test_fit_is_the_rsa_score_over_its_ceiling(rsa, tmp_path):
    ceilings = rsa.table("ceilings").query("measure == 'weighted'").set_index("roi")["upper"]
    best = rsa.table("best").query("measure == 'weighted' and model == 'backwards'").set_index("roi")["score"]
    card = score(tmp_path, {"toy/rsa": rsa}, measure="weighted")
    fit = card.attrs["metrics"]["toy"]["models"]["backwards"]["fit"]["score"]
    assert fit == pytest.approx((best / ceilings).mean(), abs=0.005)


def test_time_order_uses_only_the_layers_that_match(rsa, tmp_path):
    peaks = np.array([80, 120, 200, 200, 300, 100, 50, 90])[:, None, None] + np.zeros((6, 50))
    entries = {
        "model": ("entry", ["net"] * 3 + ["backwards"] * 3 + ["blank"] * 2),
        "layer": ("entry", [f"layer{n}" for n in (0, 1, 2, 0, 1, 2, 0, 1)]),
    }
    matched = ("entry", np.array([1, 1, 1, 1, 0, 1, 1, 0], bool))
    with write_store(tmp_path / "fusion.zarr", "fusion") as store:
        arrays = {"peak_ms": (("entry", "subject", "sample"), peaks), "matched": matched}
        store.write("layer_peaks", xr.Dataset(arrays, entries))
        store.attrs["n_objects"] = len(IDS)
    card = score(tmp_path, {"toy/rsa": rsa, "toy/fusion": Store(tmp_path / "fusion.zarr")})
    orders = card.table("scores").query("measure == 'time_order'")
    assert dict(zip(orders["model"], orders["score"], strict=True)) == {"net": 1, "backwards": -1}
    section, figures = drawn(build, card)
    assert "area order best in net and loop (1.00); " in section.findings[0]
    assert (
        "time best in net (1.00, 95% interval 0.67 to 1.00), then backwards (-1.00)." in section.findings[0]
    )
    labels = [label.get_text() for label in figures["ranking"].axes[0].get_yticklabels()]
    assert labels.index("blank") == labels.index("net (3 seeds)") + 1


def test_the_papers_settings_give_an_unweighted_scorecard_of_one_pool(tmp_path):
    lbfgs = {"draws": 2, "hold_out": "images"}
    rsa = fit_rsa(tmp_path, 3, n_views=2, fit="lbfgs", lbfgs=lbfgs, pool_subjects=True)
    card = score(tmp_path, {"toy/rsa": rsa}, measure="weighted")
    assert card.attrs["studies"][0]["measure"] == "unweighted"
    assert card.attrs["metrics"]["toy"]["models"]["net"]["area_order"]["score"] == 1
    assert "interval" not in build(card).findings[0]


def test_without_a_ceiling_there_is_an_order_but_no_fit(tmp_path):
    card = score(tmp_path, {"toy/rsa": fit_rsa(tmp_path, 1, with_halves=False)})
    assert set(card.table("scores")["measure"]) == {"area_order"}
    assert "for want of a noise ceiling" in " ".join(build(card).exclusions)


@pytest.mark.parametrize(
    ("n_subjects", "changes"),
    [(1, {}), (6, {}), (2, {"fit": "lbfgs", "lbfgs": {"draws": 2}, "pool_subjects": True})],
)
def test_a_shuffled_study_gives_an_empty_scorecard(tmp_path, n_subjects, changes):
    card = score(tmp_path, {"toy/rsa": fit_rsa(tmp_path, n_subjects, shuffle=True, **changes)})
    assert card.attrs["metrics"] == {}
    assert "the scorecard is empty" in build(card).findings[0]


@pytest.mark.pipeline
def test_the_order_planted_in_objects_sim_is_recovered(root):
    study = json.loads((root / "metrics/scorecard.json").read_text())["objects_sim"]
    ventral = study["models"]["ventral"]
    assert study["simulated"]
    assert ventral["fit"]["rank"] == 1
    assert ventral["twin"] == "ventral_untrained"
    assert ventral["area_order"]["low"] > 0
    assert ventral["time_order"]["low"] > 0
