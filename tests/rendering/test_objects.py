import zipfile

import numpy as np
import pytest

from brainlayers.examples.rendering.archive import write_archive
from brainlayers.examples.rendering.objects import pictures as objects
from brainlayers.examples.rendering.objects.pictures import (
    CATEGORIES,
    render_object,
    training_pictures,
)
from brainlayers.examples.rendering.objects.settings import FIRST_STIMULUS_EXEMPLAR, ObjectSettings
from brainlayers.examples.rendering.objects.solids import (
    BALL,
    BOX,
    CYLINDER,
    Scene,
    Solid,
    assemble,
    draw,
    rotation,
)

HEAD_ON = np.array([0.0, 0.0, 1.0])
SMALL = {"size": 24, "train_exemplars": 2, "test_exemplars": 1, "views": 2}


def picture(*solids, size=200):
    scene = Scene(
        np.array([solid.form for solid in solids]),
        np.array([solid.centre for solid in solids], dtype=float),
        np.array([rotation(*solid.turn) * solid.radii for solid in solids]),
        np.array([solid.shade for solid in solids], dtype=float),
    )
    return draw(scene, HEAD_ON, np.zeros((size, size)))


@pytest.mark.parametrize(
    ("form", "turn", "area"),
    [
        (BALL, (0, 0, 30), np.pi * 0.5 * 0.3),
        (BOX, (0, 0, 30), 1.0 * 0.6),
        (BOX, (0, 45, 0), (1.0 + 0.4) / np.sqrt(2) * 0.6),
        (CYLINDER, (0, 0, 0), 1.0 * 0.6),
        (CYLINDER, (90, 0, 0), np.pi * 0.5 * 0.2),
    ],
)
def test_silhouettes_have_the_area_that_geometry_gives(form, turn, area):
    image = picture(Solid(form, (0.1, -0.2, 0), (0.5, 0.3, 0.2), 1, turn))
    assert 4 * (image > 0).mean() == pytest.approx(area, rel=0.02)


def test_a_sphere_is_shaded_by_the_cosine_law():
    x = (np.arange(200) + 0.5) / 100 - 1
    facing = np.sqrt(1 - x**2 - 0.005**2)
    np.testing.assert_allclose(picture(Solid(BALL, (0, 0, 0), (1, 1, 1), 1))[100], 0.35 + 0.65 * facing)


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearer_solid_hides_the_farther_and_y_is_up(order):
    near, far = Solid(BOX, (0, 0.5, 1), (0.2, 0.2, 0.2), 0.5), Solid(BOX, (0, 0, 0), (0.9, 0.9, 0.2), 1)
    image = picture(*[near, far][::order])
    assert (image[50, 100], image[150, 100]) == pytest.approx((0.5, 1))


def test_an_object_is_centred_and_scaled_to_the_frame():
    scene = assemble([Solid(BOX, (5, 5, 5), (4, 2, 1), 1)])
    np.testing.assert_allclose(scene.centres, 0, atol=1e-12)
    np.testing.assert_allclose(scene.axes[0], np.diag([1, 0.5, 0.25]))


@pytest.mark.parametrize("category", CATEGORIES)
def test_the_exemplar_fixes_the_shape_and_the_generator_the_view(category):
    def render(exemplar, seed):
        return render_object(category, exemplar, np.random.default_rng(seed), 48)

    image = render(0, 0)
    assert (image.shape, image.dtype) == ((48, 48), np.uint8)
    assert np.array_equal(image, render(0, 0))
    assert 0 < (image != render(FIRST_STIMULUS_EXEMPLAR, 0)).mean() < 0.7
    assert (image != render(0, 1)).mean() > 0.9


def test_test_exemplars_are_unseen_and_stimuli_are_never_rendered(monkeypatch):
    monkeypatch.setattr(objects, "render_object", lambda category, exemplar, rng, size: exemplar)
    shown = {"train": set(), "test": set()}
    for name, exemplar in training_pictures(ObjectSettings(**SMALL)):
        shown[name.split("/")[0]].add(exemplar)
    assert shown == {"train": {0, 1}, "test": {2}}
    with pytest.raises(ValueError, match="train_exemplars"):
        ObjectSettings(train_exemplars=FIRST_STIMULUS_EXEMPLAR)


def test_the_stage_writes_the_same_archive_each_time(run_stage, tmp_path):
    done = run_stage(
        "render_objects", "--name", "few", "--out", "out", params={"render_objects": {"few": SMALL}}
    )
    assert done.returncode == 0, done.stderr
    write_archive(tmp_path / "again.zip", training_pictures(ObjectSettings(**SMALL)))
    assert (tmp_path / "out/images.zip").read_bytes() == (tmp_path / "again.zip").read_bytes()
    assert len(zipfile.ZipFile(tmp_path / "again.zip").namelist()) == 8 * 3 * 2
