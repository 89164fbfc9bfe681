import zipfile

import numpy as np
import pytest
from PIL import Image

from brainlayers.core.errors import InputError
from brainlayers.networks.training.class_folders import find_class_folders, training_files
from brainlayers.networks.training.images import decode, fingerprint, hold_out


def archive(tmp_path, *names):
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as file:
        for name in names:
            file.writestr(name, b"not a picture")
    return tmp_path / "images.zip"


def test_wrappers_hidden_files_and_capitals_do_not_matter(tmp_path):
    images = ["set/cat/1.JPG", "set/cat/more/2.png", "set/007/1.jpeg"]
    clutter = ["__MACOSX/set/cat/1.JPG", "set/cat/._1.JPG", "set/README.txt"]
    folders = find_class_folders(archive(tmp_path, *images, *clutter))
    assert folders.train == dict(zip(images, ["cat", "cat", "007"], strict=True))
    assert not folders.test


def test_a_given_split_is_kept_and_val_wins_over_an_unlabelled_test(tmp_path):
    path = archive(tmp_path, "Train/a/1.png", "Train/b/1.png", "val/b/2.png", "test/3.png")
    folders = hold_out(find_class_folders(path), 0.5, 0)
    assert (list(folders.train), folders.test) == (["Train/a/1.png", "Train/b/1.png"], {"val/b/2.png": "b"})


def test_train_can_be_a_class(tmp_path):
    assert find_class_folders(archive(tmp_path, "train/1.png", "train/2.png", "car/1.png")).classes == [
        "car",
        "train",
    ]


@pytest.mark.parametrize(
    ("names", "messages"),
    [
        (["notes.txt"], ["holds no images"]),
        (["a/1.png", "a/2.png"], ["at least two class folders"]),
        (["train/a/1.png", "train/b/1.png", "val/a/2.png", "c/1.png"], ["c lies beside train and val"]),
        (["a/1.png", "b/1.png"], ["none can be held out"]),
        (
            ["train/a/1.png", "train/b/1.png", "val/1.png", "val/c/1.png"],
            ["val/1.png must lie", "c is held out"],
        ),
    ],
)
def test_every_fault_of_a_layout_is_named(tmp_path, names, messages):
    with pytest.raises(InputError) as error:
        find_class_folders(archive(tmp_path, *names))
    assert all(message in str(error.value) for message in [*messages, "images.zip"])


def test_a_missing_path_is_refused(tmp_path):
    with pytest.raises(InputError, match="absent should be a folder or zip"):
        find_class_folders(tmp_path / "absent")


def test_the_watched_files_are_those_that_training_reads_also_behind_links(stripes, tmp_path):
    for label in ("across", "down"):
        (tmp_path / label).symlink_to(stripes / label)
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "notes.txt").symlink_to("nowhere")
    files = training_files(str(tmp_path))
    assert [file.resolve() for file in files] == sorted(stripes.resolve().glob("*/*.png"))
    assert files == [tmp_path / name for name in find_class_folders(tmp_path).train]
    (tmp_path / "slanted").symlink_to("an_unmounted_disk")
    with pytest.raises(InputError, match="slanted leads nowhere"):
        training_files(str(tmp_path))
    assert training_files(str(zipped := archive(tmp_path, "a/1.png"))) == [zipped]


def test_without_a_split_a_share_of_each_class_is_held_out(stripes):
    whole = find_class_folders(stripes)
    folders = hold_out(whole, 0.2, 0)
    assert list(folders.test.values()) == ["across"] * 4 + ["down"] * 4
    assert sorted([*folders.train, *folders.test]) == sorted(whole.train)
    assert fingerprint(folders) != fingerprint(hold_out(whole, 0.2, 1))


def test_decoded_pixels_keep_their_labels(stripes, tmp_path):
    folders = hold_out(find_class_folders(stripes), 0.2, 0)
    for split, decoded in zip(
        [folders.train, folders.test], decode(folders, 44, tmp_path / "pixels"), strict=True
    ):
        assert [folders.classes[label] for label in decoded.labels] == list(split.values())
        assert np.array_equal(
            decoded.pixels[..., 0], [np.asarray(Image.open(stripes / name)) for name in split]
        )


def test_a_damaged_image_is_named_and_leaves_no_pixels_to_trust(tmp_path):
    folders = hold_out(find_class_folders(archive(tmp_path, "a/1.png", "a/2.png", "b/1.png")), 0.2, 0)
    with pytest.raises(InputError, match=r"images.zip/[ab]/\d.png cannot be opened"):
        decode(folders, 8, tmp_path / "pixels")
    assert not (tmp_path / "pixels").exists()
