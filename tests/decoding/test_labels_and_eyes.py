import numpy as np
import pandas as pd
import pytest

from brainlayers.meg.labels.columns import without_rare_classes
from brainlayers.meg.labels.settings import StudyFeatures
from brainlayers.report.page.sections import decoding as section
from tests.decoding.test_stages import alone, save
from tests.helpers import drawn

TIMES = np.arange(-1, 4) / 20


def test_the_finding_says_what_the_eye_channels_explain(tmp_path):
    rng = np.random.default_rng(0)
    conditions = rng.permutation(200)
    labels = pd.DataFrame({name: conditions >> bit & 1 for bit, name in enumerate(["gaze", "brain", "both"])})
    data, eyes = rng.normal(size=(200, 6, 5)), rng.normal(size=(200, 2, 5))
    eyes[:, :, 3] += 3 * labels[["gaze", "both"]]
    data += rng.normal(size=(6, 2)) @ eyes
    data[:, :2, 2] += 3 * labels[["brain", "both"]]
    store = alone(save(tmp_path, 1, data, labels, TIMES, eyes=100 * eyes), tmp_path)
    control = store.table("eye_control").set_index("feature")
    # Classes that lie 3 SDs apart have an AUC of 0.983.
    np.testing.assert_allclose(control["eyes_score"], [0.98, 0.5, 0.98], atol=0.1)
    np.testing.assert_allclose(control["without_eyes_score"], [0.5, 0.98, 0.98], atol=0.1)
    built, figures = drawn(section.build, store)
    gaze, both, brain = (finding for finding in built.findings if "eye channels" in finding)
    assert "decode gaze at 100 ms" in gaze
    assert "may explain all of it" in gaze
    assert "the sensors still decode it" in both
    assert "do not decode brain" in brain
    assert "eye_courses" in figures


def test_a_rare_class_is_counted_and_the_rest_decoded_under_the_users_spelling(tmp_path):
    rng = np.random.default_rng(0)
    level = rng.permutation(["face", "house"] * 30 + ["odd"] * 2)
    data = rng.normal(size=(62, 4, 5))
    data[:, 0, 3] += 5 * (level == "face")
    epochs = save(tmp_path, 1, data, pd.DataFrame({"levela": level, "levelb": level}), TIMES)
    store = alone(epochs, tmp_path, features=StudyFeatures(features=["levelA"]))
    assert store.features == ["levelA"]
    assert store.attrs["metrics"]["levelA"]["peak_score"] > 0.97
    assert store.table("subjects")["n_trials"].item() == 60
    assert store.attrs["exclusions"] == [
        "'levelA' was decoded without the trials of its rare classes in sub-01: 'odd' (2)."
    ]


@pytest.mark.parametrize(
    ("run", "left_out"),
    [
        (["zero", *"ab" * 10], "'zero' (6)"),
        (list("abcdef"), None),
        ([*"ab" * 10, "c", "c"], None),
        ([1.0, 2.0, 3.0], None),
    ],
)
def test_a_class_that_comes_once_in_each_run_among_common_ones_is_a_marker(run, left_out):
    labels, runs = pd.DataFrame({"kind": run * 6}), pd.Series(np.arange(6).repeat(len(run)))
    kept, counted = without_rare_classes(labels, runs, None, 5)
    assert counted.get("kind") == left_out
    assert kept["kind"].isna().sum() == 6 * bool(left_out)


def test_a_stray_code_makes_no_amount_and_a_lone_image_keeps_no_others_from_being_held_out():
    images = pd.Series(np.arange(130) % 13)
    labels = pd.DataFrame(
        {"code": [1.0, 2.0] * 64 + [1.0, 255.0], "kind": images.map([*"ab" * 6, "target"].__getitem__)}
    )
    counted = without_rare_classes(labels, pd.Series("1", labels.index), images, 5)[1]
    assert counted == {"code": "'255.0' (1)", "kind": "'target' (10)"}
