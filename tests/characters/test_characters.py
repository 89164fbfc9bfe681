import numpy as np
import pytest

from brainlayers.characters import drawing
from brainlayers.characters.design import FEATURES, feature_codes, make_design
from brainlayers.characters.observer import Observer, respond
from brainlayers.characters.segments import CHARACTERS, edges, morph
from brainlayers.characters.settings import CharacterSettings
from brainlayers.characters.study import write_characters
from brainlayers.core.errors import InputError
from brainlayers.study.files.stimuli import image_paths, read_stimuli
from brainlayers.study.images import load_image


def test_the_ten_characters_have_four_to_seven_edges():
    assert set(CHARACTERS) == set("045689HECA")
    assert {edges(character).sum() for character in CHARACTERS} == {4, 5, 6, 7}


def test_a_morph_fades_one_edge_between_its_two_characters():
    for fewer, more in [("4", "H"), ("E", "6"), ("C", "E"), ("0", "8")]:
        np.testing.assert_allclose(morph(f"{more}-{fewer}", 0.25), 0.75 * edges(fewer) + 0.25 * edges(more))
    with pytest.raises(ValueError, match="exactly one"):
        morph("4-8", 0.5)


def test_the_papers_design_has_40_blocks_with_alternating_mappings_and_passive_trials():
    blocks = make_design(1920, np.random.default_rng(0)).groupby("block")
    assert list(blocks.size()) == [48] * 40
    assert set(blocks["passive"].sum()) == {8}
    assert set(blocks["button"].count()) == {40}
    assert set(blocks["letter_button"].nunique()) == {1}
    assert (blocks["letter_button"].first() != blocks["letter_button"].first().shift()).all()


@pytest.mark.parametrize("n_trials", [64, 256, 320, 1920])
def test_all_features_but_evidence_and_category_are_orthogonal(n_trials):
    correlations = feature_codes(make_design(n_trials, np.random.default_rng(1))).corr()
    expected = np.eye(7)
    # The correlation of eight even levels with their sign.
    expected[3, 4] = expected[4, 3] = 4 / np.sqrt(21)
    np.testing.assert_allclose(correlations.loc[list(FEATURES), list(FEATURES)], expected, atol=1e-12)


def test_a_design_that_cannot_be_balanced_is_refused():
    with pytest.raises(InputError, match="multiple of 64"):
        make_design(100, np.random.default_rng(0))


def test_an_observer_has_the_papers_response_times_and_presses_by_the_mapping():
    rng = np.random.default_rng(2)
    design = make_design(9600, rng)
    trials = respond(design, Observer(), rng)
    times = trials.groupby("difficulty")["response_time"].mean()
    np.testing.assert_allclose(times.iloc[[0, -1]], [0.580, 0.645], atol=0.006)
    assert trials.loc[trials["passive"], ["choice", "response_time", "button"]].isna().all(axis=None)
    active = trials[~trials["passive"]]
    assert ((active["button"] == active["letter_button"]) == (active["choice"] == 1)).all()


def test_a_bar_keeps_its_area_wherever_it_falls_between_pixels():
    area = 64**2 * drawing.STROKE * (drawing.EDGE_LENGTH + drawing.STROKE)
    for x in (0.5, 0.503, 0.51):
        assert drawing.draw_character(np.eye(7)[0], (x, 0.5), 64).sum() == pytest.approx(area)


def test_crowding_adds_flankers_and_leaves_the_target_alone():
    alone, crowded = (drawing.draw_display(edges("H"), "left", 100, crowding) for crowding in (False, True))
    np.testing.assert_array_equal(alone[36:64], crowded[36:64])
    assert alone[:36].max() == 0.5
    assert crowded[:36].max() == crowded[64:].max() == pytest.approx(1)


def test_the_study_has_a_distinct_image_for_each_trial_on_its_stated_side(tmp_path):
    write_characters("characters", CharacterSettings(n_trials=64, size=48), tmp_path / "study")
    stimuli = read_stimuli(tmp_path / "study")
    images = np.array([load_image(path) for path in image_paths(stimuli, tmp_path / "study")], float)
    assert len(np.unique(images, axis=0)) == 64
    brighter_on_right = images[:, :, 24:].mean(axis=(1, 2, 3)) > images[:, :, :24].mean(axis=(1, 2, 3))
    np.testing.assert_array_equal(brighter_on_right, stimuli["position"] == "right")
    assert stimuli["object"].nunique() == 32
    assert ((stimuli["button"] == "right") == (stimuli["category"] == "letter")).all()
