import json
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.atomic import atomic_folder
from brainlayers.core.params import read_settings
from brainlayers.examples.rendering.archive import ARCHIVE_FILE, write_archive
from brainlayers.examples.rendering.fonts.families import find_families
from brainlayers.examples.rendering.fonts.pictures import font_pictures, merge_copies, split_families
from brainlayers.examples.rendering.fonts.search import font_files
from brainlayers.examples.rendering.fonts.settings import FontSettings
from brainlayers.runtime.progress import progress


def main(
    name: Annotated[str, typer.Option(help="The entry under `render_fonts` in the parameter file.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Render 26 letters and 10 digits into OUT/images.zip, with unseen font families as the test set."""
    settings = read_settings(params, f"render_fonts.{name}", FontSettings)
    splits = split_families(merge_copies(find_families(font_files(settings))), settings)
    total = settings.train_images + settings.test_images
    with atomic_folder(out) as folder:
        write_archive(
            folder / ARCHIVE_FILE, progress(font_pictures(splits, settings), "Rendering fonts", total)
        )
        listed = json.dumps(splits, indent=1, default=lambda font: font.name)
        (folder / "families.json").write_text(listed, encoding="utf-8")


if __name__ == "__main__":
    run(main)
