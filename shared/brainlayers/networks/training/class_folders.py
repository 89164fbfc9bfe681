"""Finding the labelled images in a folder or zip of class folders, without opening any of them."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from brainlayers.core.errors import InputError, listing, refuse
from brainlayers.core.params import user_path
from brainlayers.study.files.folders import files_under

_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".avif", ".webp"),
    *(".bmp", ".gif", ".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm"),
)
# Where there are both, `test` is often unlabelled, as in ImageNet.
_HELD_OUT_FOLDERS = ("val", "valid", "validation", "test")


@dataclass(frozen=True)
class ClassFolders:
    """The class of each image, by its path within `path`. `test` is empty if there is no split."""

    path: Path
    train: dict[str, str]
    test: dict[str, str]

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.train.values()))


def training_files(images: str) -> list[Path]:
    """The files that training reads for the parameter `images`: the zip, or each image, also behind links."""
    if not (path := user_path(images)).is_dir():
        return [path]
    folders = find_class_folders(path)
    return [path / name for name in [*folders.train, *folders.test]]


def find_class_folders(path: Path) -> ClassFolders:
    """The images under `path`, or an error that lists all that is wrong with its layout."""
    parts = {name: name.split("/") for name in _image_names(path)}
    if not parts:
        raise InputError(f"{path} holds no images. Give a folder or zip with one folder of images per class.")
    while len({each[0] for each in parts.values()}) == 1 and min(map(len, parts.values())) > 2:
        # Zipping a folder puts everything inside that one folder.
        parts = {name: each[1:] for name, each in parts.items()}
    tops = {each[0].lower() for each in parts.values()}
    held_out = next((folder for folder in _HELD_OUT_FOLDERS if folder in tops), None)
    train, test = (
        (_inside(parts, "train"), _inside(parts, held_out)) if held_out and "train" in tops else (parts, {})
    )
    if test and (strays := sorted(tops - {"train", *_HELD_OUT_FOLDERS})):
        raise InputError(f"{path}: {listing(strays, 3)} lies beside train and {held_out}. Move it into one.")
    refuse(_problems(path, train, test))
    return ClassFolders(path, *({name: each[0] for name, each in split.items()} for split in (train, test)))


def _image_names(path: Path) -> list[str]:
    if path.is_dir():
        names = files_under(path)
        # A link without a suffix may have been a whole class.
        read = (name for name in names if Path(name).suffix.lower() in ("", *_SUFFIXES))
        if broken := [name for name in read if not (path / name).exists()]:
            raise InputError(f"{path}: the link {listing(broken, 3)} leads nowhere. Mend or remove it.")
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} should be a folder or zip of class folders ({error}).") from error
    return sorted(
        name
        for name in names
        if name.lower().endswith(_SUFFIXES)
        and not any(part.startswith((".", "__MACOSX")) for part in name.split("/"))
    )


def _inside(parts: dict[str, list[str]], folder: str) -> dict[str, list[str]]:
    return {name: each[1:] for name, each in parts.items() if each[0].lower() == folder}


def _problems(path: Path, train: dict[str, list[str]], test: dict[str, list[str]]) -> Iterator[str]:
    if loose := [name for name, each in (train | test).items() if len(each) < 2]:
        yield f"{path}: {listing(loose, 3)} must lie in a class's folder. Move or remove each."
    known, tested = ({each[0] for each in split.values() if len(each) > 1} for split in (train, test))
    if len(known) < 2:
        yield f"{path} needs at least two class folders to train on, and has {listing(known)}."
    if unknown := sorted(tested - known):
        yield f"{path}: {listing(unknown)} is held out but has no folder under train. Use the same names."
    if not test and len(train) == len(known):
        yield f"{path} has one image in each class, so none can be held out. Add more."
