import numpy as np
import pytest
from PIL import Image

from brainlayers.core.errors import InputError
from brainlayers.study.images import load_image

GREY = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)
SHOWN = np.dstack([GREY] * 3)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.PNG", Image.fromarray(GREY)),
        ("palette.png", Image.fromarray(SHOWN).quantize(16)),
        ("cmyk.tif", Image.fromarray(SHOWN).convert("CMYK")),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
    ],
)
def test_each_kind_of_file_gives_the_picture_that_a_viewer_shows(tmp_path, name, image):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(load_image(tmp_path / name), SHOWN)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(load_image(tmp_path / "a.png"), SHOWN)


def test_hidden_colours_never_show(tmp_path):
    Image.fromarray(np.array([[[255, 0, 0, 0], [0, 0, 255, 255]]], np.uint8)).save(tmp_path / "a.png")
    assert np.asarray(load_image(tmp_path / "a.png", 90)).tolist() == [[[90, 90, 90], [0, 0, 255]]]


def test_a_file_that_is_no_picture_is_named(tmp_path):
    (tmp_path / "a.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"a\.png cannot be opened"):
        load_image(tmp_path / "a.png")


def test_a_floating_point_image_is_refused_rather_than_read_as_black(tmp_path):
    Image.fromarray(GREY / np.float32(255)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="floating-point"):
        load_image(tmp_path / "a.tif")
