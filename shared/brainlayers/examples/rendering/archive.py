"""Saving rendered training images as one zip of class folders, which spares DVC thousands of files."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from brainlayers.core.arrays import Array

ARCHIVE_FILE = "images.zip"

Picture = tuple[str, Array]
"""A path within the archive, and the uint8 pixels."""


def write_archive(path: Path, pictures: Iterable[Picture]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, pixels in pictures:
            png = io.BytesIO()
            Image.fromarray(pixels).save(png, "PNG", compress_level=1)
            # A bare ZipInfo has a fixed date, so equal pictures give equal bytes.
            archive.writestr(zipfile.ZipInfo(name), png.getvalue())
