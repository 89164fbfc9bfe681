from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.core.atomic import atomic_folder
from brainlayers.core.params import read_settings
from brainlayers.examples.rendering.archive import ARCHIVE_FILE, write_archive
from brainlayers.examples.rendering.objects.pictures import CATEGORIES, training_pictures
from brainlayers.examples.rendering.objects.settings import ObjectSettings
from brainlayers.runtime.progress import progress


def main(
    name: Annotated[str, typer.Option(help="The entry under `render_objects` in the parameter file.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Render 3-D objects in 8 categories into OUT/images.zip, with unseen exemplars as the test set."""
    settings = read_settings(params, f"render_objects.{name}", ObjectSettings)
    total = len(CATEGORIES) * (settings.train_exemplars + settings.test_exemplars) * settings.views
    with atomic_folder(out) as folder:
        write_archive(
            folder / ARCHIVE_FILE, progress(training_pictures(settings), "Rendering objects", total)
        )


if __name__ == "__main__":
    run(main)
