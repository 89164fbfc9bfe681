import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import putchunk

from brainlayers.core.errors import InputError
from brainlayers.study.images import load_image

GREY = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)
SHOWN = np.dstack([GREY] * 3)
DEEP = GREY.astype(np.uint16) * 257
FRAMED = ("tif", "gif", "png")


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


def write_colour_png_16(path, grey):
    rows = b"".join(b"\0" + np.repeat(row, 3).astype(">u2").tobytes() for row in grey)
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        putchunk(file, b"IHDR", struct.pack(">IIBBBBB", *grey.shape[::-1], 16, 2, 0, 0, 0))
        putchunk(file, b"IDAT", zlib.compress(rows))
        putchunk(file, b"IEND")


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("deep.tif", DEEP, {}),
        ("deep.pgm", DEEP, {}),
        ("stated_white.tif", GREY.astype(np.uint16) * 16, {"tiffinfo": {Tag.MaxSampleValue: 255 * 16}}),
        ("zero_is_white.tif", ~DEEP, {"tiffinfo": {Tag.PhotometricInterpretation: 0}}),
    ],
)
def test_16_bits_are_scaled_to_their_own_white(tmp_path, name, values, options):
    Image.fromarray(values).save(tmp_path / name, **options)
    np.testing.assert_array_equal(load_image(tmp_path / name), SHOWN)


def test_16_bits_keep_their_transparency(tmp_path):
    Image.fromarray(DEEP).save(tmp_path / "a.png", transparency=20 * 257)
    assert np.asarray(load_image(tmp_path / "a.png", 90))[0, :3, 0].tolist() == [0, 90, 40]


@pytest.mark.parametrize(
    ("name", "values", "options", "message"),
    [
        ("a.tif", GREY.astype(np.int32), {}, "signed or 32-bit"),
        ("a.tif", DEEP, {"tiffinfo": {Tag.SampleFormat: 2}}, "signed or 32-bit"),
        ("a.tif", GREY, {"tiffinfo": {Tag.SampleFormat: 2}}, "signed or 32-bit"),
        ("a.tif", GREY.astype(np.uint16) * 16, {}, "uses 12 or fewer"),
        ("a.png", GREY.astype(np.uint16), {}, "uses 12 or fewer"),
        *((f"a.{kind}", GREY, {"append_images": [Image.fromarray(~GREY)]}, "2 frames") for kind in FRAMED),
    ],
)
def test_a_file_that_is_not_one_clear_picture_is_refused(tmp_path, name, values, options, message):
    Image.fromarray(values).save(tmp_path / name, **options)
    with pytest.raises(InputError, match=f"{name} .*{message}"):
        load_image(tmp_path / name)


def test_16_bit_colour_is_shown_unless_it_uses_only_12(tmp_path):
    write_colour_png_16(tmp_path / "a.png", DEEP)
    np.testing.assert_array_equal(load_image(tmp_path / "a.png"), SHOWN)
    write_colour_png_16(tmp_path / "a.png", DEEP // 16)
    with pytest.raises(InputError, match="uses 12 or fewer"):
        load_image(tmp_path / "a.png")
