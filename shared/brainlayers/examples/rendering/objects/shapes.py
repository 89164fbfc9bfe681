"""How to build a random member of each category. Objects face along z, with y up."""

import math
from collections.abc import Callable
from dataclasses import replace

from brainlayers.examples.rendering.objects.solids import BALL, BOX, CYLINDER, Solid

Draw = Callable[[float, float], float]
"""A random number between two bounds."""


def animal(draw: Draw) -> list[Solid]:
    fur, girth, length = draw(0.65, 1), draw(0.2, 0.36), draw(0.5, 0.75)
    leg, shank, neck, rise = draw(0.15, 0.38), draw(0.05, 0.1), draw(0.1, 0.35), draw(10, 70)
    head = draw(0.13, 0.21)
    up = 2 * neck * math.sin(math.radians(rise)) + 0.05
    ahead = 2 * neck * math.cos(math.radians(rise)) + 0.75 * length
    ear = Solid(BALL, (0.7 * head, up + head, ahead), (0.05, draw(0.06, 0.16), 0.04), 0.6 * fur)
    return [
        Solid(BALL, (0, 0, 0), (girth, 1.1 * girth, length), fur),
        Solid(CYLINDER, (0, up / 2, (ahead + 0.75 * length) / 2), (0.1, neck, 0.1), fur, (90 - rise, 0, 0)),
        Solid(BALL, (0, up, ahead + 0.05), (head, head, draw(1.1, 1.7) * head), fur, (20, 0, 0)),
        Solid(BALL, (0, 0.05, -length - 0.1), (0.04, 0.04, draw(0.12, 0.3)), fur, (draw(-50, 50), 0, 0)),
        *_pair(ear),
        *_four(Solid(CYLINDER, (0.55 * girth, -leg - 0.1, 0.6 * length), (shank, leg + 0.05, shank), fur)),
    ]


def boat(draw: Draw) -> list[Solid]:
    paint, beam, mast, cabin = draw(0.6, 1), draw(0.22, 0.38), draw(0.3, 0.7), draw(0.15, 0.4)
    hull = [
        Solid(BALL, (0, -0.02, 0), (0.95 * beam, 0.2, 0.95), 0.4 * paint),
        Solid(CYLINDER, (0, 0.1, 0), (beam, 0.08, 1), paint),
    ]
    if draw(0, 1) < 0.6:
        return [
            *hull,
            Solid(CYLINDER, (0, mast + 0.15, 0.15), (0.025, mast, 0.025), 0.2),
            Solid(BALL, (0, mast + 0.2, -0.15), (0.03, 0.9 * mast, 0.3), 1, (12, draw(-20, 20), 0)),
            Solid(BALL, (0, mast, 0.45), (0.03, 0.7 * mast, 0.18), 1, (-25, 0, 0)),
        ]
    return [
        *hull,
        Solid(BOX, (0, 0.28, -0.1), (0.6 * beam, 0.11, cabin + 0.1), 1),
        Solid(BOX, (0, 0.45, -0.05), (0.45 * beam, 0.08, 0.6 * cabin), 0.9),
        Solid(CYLINDER, (0, 0.6, -0.15), (0.06, 0.3 * mast, 0.06), 0.2),
    ]


def car(draw: Draw) -> list[Solid]:
    paint, width, height = draw(0.6, 1), draw(0.36, 0.48), draw(0.12, 0.2)
    wheel, cabin, roof, offset = draw(0.16, 0.25), draw(0.3, 0.6), draw(0.11, 0.18), draw(-0.35, 0.1)
    return [
        Solid(BOX, (0, 0, 0), (width, height, 1), paint),
        Solid(BOX, (0, height + roof, offset), (0.85 * width, roof, cabin), 0.3),
        Solid(BOX, (0, height + 2 * roof, offset), (0.9 * width, 0.03, cabin + 0.02), paint),
        *_four(Solid(CYLINDER, (width, -height, draw(0.52, 0.7)), (wheel, 0.07, wheel), 0.1, (0, 0, 90))),
        *_pair(Solid(BALL, (0.65 * width, 0, 1), (0.09, 0.07, 0.03), 0.15)),
    ]


def chair(draw: Draw) -> list[Solid]:
    wood, seat, leg, post = draw(0.6, 1), draw(0.36, 0.5), draw(0.28, 0.45), draw(0.035, 0.07)
    back = draw(0.35, 0.58)
    rest = draw(0.35, 1) * back
    arm = Solid(BOX, (seat, 0.3, -0.05), (0.05, 0.035, seat - 0.05), wood)
    return [
        Solid(BOX, (0, 0, 0), (seat, draw(0.04, 0.1), seat), wood),
        Solid(BOX, (0, 2 * back - rest, -seat), (seat, rest, 0.05), wood),
        *_pair(Solid(BOX, (seat - post, back, -seat), (post, back, post), wood)),
        *_four(Solid(BOX, (seat - post, -leg, seat - post), (post, leg, post), draw(0.7, 1) * wood)),
        *(_pair(arm) if draw(0, 1) < 0.4 else []),
    ]


def face(draw: Draw) -> list[Solid]:
    skin, hair, width, eyes = draw(0.7, 1), draw(0.1, 0.45), draw(0.62, 0.78), draw(0.22, 0.32)
    return [
        Solid(BALL, (0, 0, 0), (width, draw(0.88, 1), 0.75), skin),
        Solid(BALL, (0, draw(0.25, 0.4), -0.15), (width + draw(0, 0.1), 0.72, 0.75), hair),
        Solid(BALL, (0, -0.08, 0.72), (draw(0.08, 0.14), 0.2, draw(0.13, 0.22)), skin, (-20, 0, 0)),
        Solid(BALL, (0, -0.44, 0.58), (draw(0.18, 0.3), draw(0.05, 0.1), 0.12), 0.2),
        Solid(CYLINDER, (0, -0.85, -0.1), (0.3, 0.2, 0.3), 0.8 * skin),
        *_pair(Solid(BALL, (eyes, 0.16, 0.62), (draw(0.1, 0.14), draw(0.06, 0.1), 0.11), 0.08)),
        *_pair(Solid(BALL, (eyes, 0.35, 0.61), (0.16, 0.035, 0.08), hair, (0, 20, draw(-15, 15)))),
        *_pair(Solid(BALL, (width, 0, 0), (0.08, draw(0.15, 0.22), 0.12), skin)),
    ]


def fruit(draw: Draw) -> list[Solid]:
    peel, width, height, top = draw(0.6, 1), draw(0.5, 0.75), draw(0.5, 0.8), draw(0.3, 0.5)
    shoulder = draw(0.2, 0.9) * height
    stalk = max(height, shoulder + top) + 0.08
    return [
        *_pair(Solid(BALL, (draw(0, 0.15), 0, 0), (width, height, width), peel)),
        Solid(BALL, (0, shoulder, 0), (top, top, top), peel),
        Solid(CYLINDER, (0, stalk, 0), (0.04, draw(0.1, 0.2), 0.04), 0.15, (0, 0, draw(-25, 25))),
        Solid(BALL, (0.22, stalk, 0), (draw(0.12, 0.28), 0.07, 0.1), 0.45, (0, 0, draw(0, 40))),
    ]


def plane(draw: Draw) -> list[Solid]:
    paint, body, span, chord = draw(0.65, 1), draw(0.1, 0.17), draw(0.38, 0.55), draw(0.12, 0.22)
    sweep = (0, draw(0, 35), draw(0, 10))
    return [
        Solid(BALL, (0, 0, 0), (body, body, 1), paint),
        Solid(BALL, (0, 0.6 * body, 0.6), (0.07, 0.07, 0.16), 0.15),
        Solid(BOX, (0, 0.2, -0.82), (0.02, draw(0.14, 0.24), 0.11), paint, (-25, 0, 0)),
        *_pair(Solid(BOX, (0.9 * span, 0, draw(-0.1, 0.15)), (span, 0.025, chord), paint, sweep)),
        *_pair(Solid(BOX, (0.17, 0.03, -0.85), (0.2, 0.02, 0.08), paint, sweep)),
        *_pair(Solid(CYLINDER, (0.4, -0.09, 0.2), (0.06, draw(0.08, 0.17), 0.06), 0.3, (90, 0, 0))),
    ]


def table(draw: Draw) -> list[Solid]:
    wood, depth, leg, post = draw(0.6, 1), draw(0.5, 0.9), draw(0.3, 0.55), draw(0.04, 0.1)
    top = Solid(BOX, (0, 0, 0), (1, draw(0.035, 0.09), depth), wood)
    if draw(0, 1) < 0.3:
        return [
            replace(top, form=CYLINDER),
            Solid(CYLINDER, (0, -leg, 0), (1.6 * post, leg, 1.6 * post), 0.8 * wood),
            Solid(CYLINDER, (0, -2 * leg, 0), (0.4, 0.04, 0.4), 0.8 * wood),
        ]
    inset = draw(0.1, 0.25)
    return [top, *_four(Solid(BOX, (1 - inset, -leg, depth - inset), (post, leg, post), draw(0.7, 1) * wood))]


BUILDERS: dict[str, Callable[[Draw], list[Solid]]] = {
    "animals": animal,
    "boats": boat,
    "cars": car,
    "chairs": chair,
    "faces": face,
    "fruits": fruit,
    "planes": plane,
    "tables": table,
}


def _pair(solid: Solid) -> list[Solid]:
    """The solid and its mirror image on the object's other side."""
    (x, y, z), (about_x, about_y, about_z) = solid.centre, solid.turn
    return [solid, replace(solid, centre=(-x, y, z), turn=(about_x, -about_y, -about_z))]


def _four(solid: Solid) -> list[Solid]:
    """A pair at the front and a pair at the back."""
    x, y, z = solid.centre
    return [*_pair(solid), *_pair(replace(solid, centre=(x, y, -z)))]
