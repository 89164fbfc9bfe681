import json
import shutil

import numpy as np
import pytest
from fontTools.ttLib import TTFont

from brainlayers.characters.drawing import draw_display
from brainlayers.characters.segments import edges
from brainlayers.core.errors import InputError
from brainlayers.examples.rendering.fonts import pictures as fonts
from brainlayers.examples.rendering.fonts.families import CHARACTERS, family_if_usable, find_families
from brainlayers.examples.rendering.fonts.search import MATPLOTLIB_FONTS, font_files
from brainlayers.examples.rendering.fonts.settings import FontSettings
from brainlayers.networks.training.class_folders import find_class_folders


@pytest.mark.parametrize(
    ("pattern", "family"),
    [
        ("cmex10", None),
        ("cmsy10", None),
        ("LastResort*", None),
        ("STIXNonUni", None),
        ("DejaVuSans", "deja"),
        ("DejaVuSerif-Bold", "deja"),
        ("cmr10", "cm"),
        ("cmtt10", "cm"),
        ("STIXGeneralBol", "stix"),
    ],
)
def test_symbol_fonts_are_left_out_and_relatives_share_a_family(pattern, family):
    assert family_if_usable(next(MATPLOTLIB_FONTS.glob(f"{pattern}.ttf"))) == family


def test_further_folders_are_searched_through_links_and_damaged_fonts_passed_over(tmp_path):
    mine, elsewhere = tmp_path / "mine", tmp_path / "elsewhere"
    mine.mkdir(), elsewhere.mkdir()
    settings = FontSettings(folders=[str(mine)])
    with pytest.raises(InputError, match=r"holds no \.ttf"):
        font_files(settings)
    shutil.copy(MATPLOTLIB_FONTS / "cmr10.ttf", elsewhere / "COPY.TTF")
    (mine / "damaged.ttf").write_bytes(b"not a font at all")
    (mine / "linked").symlink_to(elsewhere)
    (mine / "loop").symlink_to(mine)
    (mine / "removed.ttf").symlink_to("nowhere")
    files = font_files(settings)
    assert files == [*sorted(MATPLOTLIB_FONTS.glob("*.ttf")), mine / "damaged.ttf", mine / "linked/COPY.TTF"]
    found = [font for family in find_families(files[-2:]).values() for font in family]
    assert found == [mine / "linked/COPY.TTF"]
    with pytest.raises(InputError, match="no font folder"):
        font_files(FontSettings(folders=[str(tmp_path / "absent")]))


def test_a_font_under_another_name_joins_the_family_that_it_copies(tmp_path):
    with TTFont(MATPLOTLIB_FONTS / "cmr10.ttf") as font:
        for record in font["name"].names:
            record.string = "Zebra"
        font.save(tmp_path / "zebra.ttf")
    originals = [MATPLOTLIB_FONTS / f"{name}.ttf" for name in ("cmr10", "STIXGeneral", "DejaVuSerif")]
    families = find_families([*originals, tmp_path / "zebra.ttf"])
    assert list(families) == ["cm", "deja", "stix", "zebra"]
    merged = fonts.merge_copies(families)
    assert (list(merged), merged["cm"]) == (["cm", "deja", "stix"], [originals[0], tmp_path / "zebra.ttf"])


def test_no_family_is_on_both_sides_of_the_split(monkeypatch):
    monkeypatch.setattr(fonts, "render_character", lambda character, font, rng, size: font)
    settings = FontSettings(train_images=500, test_images=200)
    families = {name: [name + "-regular", name + "-bold"] for name in "abcdefghij"}
    used = {"train": set(), "test": set()}
    for name, font in fonts.font_pictures(fonts.split_families(families, settings), settings):
        used[name.split("/")[0]].add(font[0])
    assert (len(used["train"]), len(used["test"])) == (8, 2)
    assert not used["train"] & used["test"]


def test_characters_look_like_the_stimuli():
    def box(image):
        rows, columns = np.nonzero(image > 0.75)
        return columns.mean(), rows.mean(), np.ptp(rows)

    rng, font = np.random.default_rng(0), MATPLOTLIB_FONTS / "DejaVuSans.ttf"
    images = [fonts.render_character("H", font, rng, 128) / 255 for _ in range(60)]
    boxes = np.array([box(image) for image in images])
    for side, rows in {"left": boxes[:, 0] < 64, "right": boxes[:, 0] > 64}.items():
        stimulus = draw_display(edges("H"), side, 128, crowding=False)
        np.testing.assert_allclose(boxes[rows].mean(axis=0), box(stimulus), atol=2)
    assert (images[0][0, 0], images[0].max()) == pytest.approx((stimulus[0, 0], stimulus.max()), abs=0.01)


def test_the_stage_writes_class_folders_that_training_reads(run_stage, tmp_path):
    params = {"render_fonts": {"few": {"train_images": 80, "test_images": 36}}}
    done = run_stage("render_fonts", "--name", "few", "--out", "out", params=params)
    assert done.returncode == 0, done.stderr
    folders = find_class_folders(tmp_path / "out/images.zip")
    assert (len(folders.train), len(folders.test), folders.classes) == (80, 36, list(CHARACTERS))
    families = json.loads((tmp_path / "out/families.json").read_text())
    assert sorted([*families["train"], *families["test"]]) == ["cm", "deja", "stix"]
