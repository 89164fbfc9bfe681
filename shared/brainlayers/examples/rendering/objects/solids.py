"""A ray caster for scenes of balls, cylinders and boxes, seen from infinitely far along z."""

import math
from dataclasses import dataclass

import numba
import numpy as np

from brainlayers.core.arrays import Array

Triple = tuple[float, float, float]

# Every solid is the unit cube cut by the quadric sum(form * position²) <= 1, so one routine draws all three.
BALL: Triple = (1.0, 1.0, 1.0)
CYLINDER: Triple = (1.0, 0.0, 1.0)
BOX: Triple = (0.0, 0.0, 0.0)

_AMBIENT = 0.35


@dataclass(frozen=True)
class Solid:
    form: Triple
    centre: Triple
    radii: Triple
    shade: float
    """From 0 for black to 1 for white."""
    turn: Triple = (0.0, 0.0, 0.0)
    """Degrees about x, then y, then z. An unturned cylinder stands along y."""


@dataclass(frozen=True)
class Scene:
    """Solids as arrays. Each of `axes` (solids × 3 × 3) maps the unit cube onto its solid."""

    forms: Array
    centres: Array
    axes: Array
    shades: Array

    def moved(self, matrix: Array, shift: Array) -> "Scene":
        return Scene(self.forms, self.centres @ matrix.T + shift, matrix @ self.axes, self.shades)


def rotation(about_x: float, about_y: float, about_z: float) -> Array:
    """The matrix that turns by these degrees, in this order."""
    (sx, cx), (sy, cy), (sz, cz) = (
        (math.sin(angle), math.cos(angle)) for angle in map(math.radians, (about_x, about_y, about_z))
    )
    return (
        np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
        @ np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
        @ np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    )


def assemble(solids: list[Solid]) -> Scene:
    """The solids as one object, centred, and scaled so that it spans −1 to 1 along its longest axis."""
    scene = Scene(
        np.array([solid.form for solid in solids]),
        np.array([solid.centre for solid in solids], dtype=float),
        np.array([rotation(*solid.turn) * solid.radii for solid in solids]),
        np.array([solid.shade for solid in solids]),
    )
    reach = np.abs(scene.axes).sum(axis=2)
    low, high = (scene.centres - reach).min(axis=0), (scene.centres + reach).max(axis=0)
    scale = 2 / (high - low).max()
    return scene.moved(scale * np.eye(3), -scale * (low + high) / 2)


def draw(scene: Scene, light: Array, background: Array) -> Array:
    """The scene over a square `background` of values from 0 to 1, which spans −1 to 1 with y up.

    `light` is the unit vector towards the lamp, and the viewer is at positive z.
    """
    image = background.astype(float)
    reach = np.abs(scene.axes).sum(axis=2)
    _cast(image, scene.forms, scene.centres, reach, np.linalg.inv(scene.axes), scene.shades, light)
    return image


@numba.njit(cache=True)
def _cast(
    image: Array, forms: Array, centres: Array, reach: Array, inverses: Array, shades: Array, light: Array
) -> None:
    size = len(image)
    half = size / 2
    nearest = np.full((size, size), -np.inf)
    origin, normal = np.empty(3), np.empty(3)
    for solid in range(len(forms)):
        form, centre, inverse = forms[solid], centres[solid], inverses[solid]
        top, left = half * (1 - centre[1] - reach[solid, 1]), half * (1 + centre[0] - reach[solid, 0])
        for row in range(max(0, int(top)), min(size, int(top + size * reach[solid, 1]) + 1)):
            for column in range(max(0, int(left)), min(size, int(left + size * reach[solid, 0]) + 1)):
                x, y = (column + 0.5) / half - 1 - centre[0], 1 - (row + 0.5) / half - centre[1]
                for axis in range(3):
                    origin[axis] = inverse[axis, 0] * x + inverse[axis, 1] * y
                z = centre[2] + _hit(form, origin, inverse, normal)
                if z > nearest[row, column]:
                    nearest[row, column] = z
                    image[row, column] = shades[solid] * _brightness(normal, inverse, light)


@numba.njit(cache=True, inline="always")
def _hit(form: Array, origin: Array, inverse: Array, normal: Array) -> float:
    """The largest z at which the ray is inside the unit solid, or −inf. Sets the `normal` there."""
    front, back, face = np.inf, -np.inf, -1
    a, b, c = 0.0, 0.0, -1.0
    for axis in range(3):
        step = inverse[axis, 2] if inverse[axis, 2] != 0 else 1e-9
        a += form[axis] * step * step
        b += form[axis] * step * origin[axis]
        c += form[axis] * origin[axis] * origin[axis]
        middle, span = -origin[axis] / step, 1 / abs(step)
        back = max(back, middle - span)
        if middle + span < front:
            front, face = middle + span, axis
    if a > 0:
        if b * b < a * c:
            return -np.inf
        middle, span = -b / a, math.sqrt(b * b - a * c) / a
        back = max(back, middle - span)
        if middle + span < front:
            front, face = middle + span, -1
    for axis in range(3):
        weight = form[axis] if face < 0 else 1.0 * (axis == face)
        normal[axis] = weight * (origin[axis] + front * inverse[axis, 2])
    return front if front >= back else -np.inf


@numba.njit(cache=True, inline="always")
def _brightness(normal: Array, inverse: Array, light: Array) -> float:
    facing, length = 0.0, 0.0
    for axis in range(3):
        # Normals transform by the transposed inverse.
        part = inverse[0, axis] * normal[0] + inverse[1, axis] * normal[1] + inverse[2, axis] * normal[2]
        facing += part * light[axis]
        length += part * part
    return _AMBIENT + (1 - _AMBIENT) * max(0.0, facing / math.sqrt(length))
