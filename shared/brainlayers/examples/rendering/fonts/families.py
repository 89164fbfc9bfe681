"""Finding the fonts that really draw Latin capitals and digits."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from fontTools import agl
from fontTools.ttLib import TTFont, TTLibError

CHARACTERS = string.digits + string.ascii_uppercase
# The first word of a name, even in STIXGeneral or FreeSans. Computer Modern's are cmr10, cmss10 and so on.
_FIRST_WORD = re.compile(r"cm(?=[a-z]+\d)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\w+")


def find_families(fonts: Iterable[Path]) -> dict[str, list[Path]]:
    """The usable ones among `fonts`, by family.

    Families that share their first word count as one, so that Roboto Slab cannot test what Roboto trained.
    """
    families = defaultdict(list)
    for path in fonts:
        if family := family_if_usable(path):
            families[family].append(path)
    return dict(sorted(families.items()))


def family_if_usable(path: Path) -> str | None:
    try:
        with TTFont(path, lazy=True) as font:
            glyphs = font.getBestCmap() or {}
            name = font["name"].getBestFamilyName() or path.stem
    except (TTLibError, OSError, KeyError):
        return None
    # Symbol fonts map these characters too, but the glyphs' own names give them away.
    if any(agl.toUnicode(glyphs.get(ord(character), "")) != character for character in CHARACTERS):
        return None
    word = _FIRST_WORD.search(name)
    return (word.group() if word else name).lower()
