"""The default pipeline recovers the latencies that objects_sim planted. `pytest -rP` shows the figures."""

import pandas as pd
import pytest

from brainlayers.core.store import Store
from brainlayers.examples.objects_sim.subject import TRUTH

pytestmark = pytest.mark.pipeline

PLANTED = {"V1": "maxpool", "V2": "layer2", "LOC": "layer4"}
# One standard deviation of a planted response.
BOUND_MS = 20


@pytest.fixture(scope="module")
def fusion(root):
    return Store(root / "data/results/objects_sim/fusion.zarr")


@pytest.fixture(scope="module")
def latencies(root):
    """By area, the mean over subjects."""
    files = sorted((root / "data/raw/objects_sim" / TRUTH).glob("sub-*/latencies.tsv"))
    return pd.concat(pd.read_csv(file, sep="\t") for file in files).groupby("area")["latency_ms"].mean()


@pytest.mark.parametrize("kind", ["roi", "layer"])
def test_the_planted_order_and_latencies_are_recovered(fusion, latencies, kind):
    matches = fusion.table("matches").query("roi.notna() or model == 'resnet18'").set_index(kind)
    found = matches.loc[list(PLANTED if kind == "roi" else PLANTED.values())]
    found = found.assign(planted=latencies[list(PLANTED)].to_numpy())
    print(found[["planted", "distinct_ms", "distinct_low_ms", "distinct_high_ms", "peak_ms", "p"]].round(3))
    assert (found["p"] <= 0.05).all()
    assert (found["distinct_ms"].diff().iloc[1:] > 0).all()
    assert ((found["distinct_ms"] - found["planted"]).abs() <= BOUND_MS).all()
    # The middle area's whole RDM is so like the last one's that it matches best when that one responds.
    assert ((found["peak_ms"] - found["planted"]).iloc[[0, -1]].abs() <= BOUND_MS).all()


def test_later_times_prefer_deeper_layers(fusion):
    windows = fusion.table("depth_windows").query("model == 'resnet18'")
    print(windows.round(2))
    assert windows["depth"].iloc[0] < windows["depth"].iloc[-1]


def test_nothing_matches_before_the_stimulus(fusion):
    assert fusion.table("matches")["p_before_stimulus"].min() > 0.05


def test_no_match_is_claimed_for_the_undriven_area(fusion):
    print(fusion.attrs["metrics"]["rois"]["undriven"])
    assert fusion.attrs["metrics"]["rois"]["undriven"]["p"] is None
    assert "undriven" not in set(fusion.table("clusters")["roi"])


def test_the_undriven_area_gets_no_latency_and_no_share(fusion):
    assert fusion.attrs["metrics"]["rois"]["undriven"]["peak_ms"] is None
    assert "undriven" not in set(fusion.table("shared")["roi"])


def most_shared(fusion, area):
    shared = fusion.table("shared").query(f"model == 'resnet18' and layer == '{PLANTED[area]}'")
    print(shared.round(3))
    return shared.loc[shared["distinct"].idxmax()]


@pytest.mark.parametrize("area", PLANTED)
def test_a_layers_shared_variance_peaks_at_its_areas_latency(fusion, latencies, area):
    assert most_shared(fusion, area)["peak_ms"] == pytest.approx(latencies[area], abs=BOUND_MS)


@pytest.mark.parametrize("area", PLANTED)
def test_a_layer_shares_most_variance_with_its_own_area(fusion, area):
    assert most_shared(fusion, area)["roi"] == area
