"""The font files that an entry of `render_fonts` draws on, found without opening any of them."""

from importlib.metadata import distribution
from pathlib import Path

from brainlayers.core.errors import InputError
from brainlayers.core.params import user_path
from brainlayers.examples.rendering.fonts.settings import FontSettings
from brainlayers.study.files.folders import files_under

MATPLOTLIB_FONTS = Path(str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))
_SUFFIXES = (".ttf", ".otf")


def font_files(settings: FontSettings) -> list[Path]:
    """matplotlib's fonts, then those under each of `folders`, also behind links."""
    fonts = []
    for folder in [MATPLOTLIB_FONTS, *map(user_path, settings.folders)]:
        if not folder.is_dir():
            raise InputError(f"There is no font folder at {folder}. Correct `folders` under render_fonts.")
        files = (folder / name for name in files_under(folder) if name.lower().endswith(_SUFFIXES))
        # System folders often keep links to fonts that have been removed.
        if not (found := [file for file in files if file.is_file()]):
            raise InputError(f"{folder} holds no .ttf or .otf font. Correct `folders` under render_fonts.")
        fonts += found
    return fonts
