import json
from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Params, run
from brainlayers.core.atomic import atomic_folder
from brainlayers.core.errors import refuse
from brainlayers.core.params import read_params, validate
from brainlayers.networks.model_folders import watch_folders
from brainlayers.networks.training.watching import watch_own_images
from brainlayers.plan.run import subjects_of
from brainlayers.project.consistency import inconsistencies
from brainlayers.project.dropped import DROPPED, pipeline_paths, set_aside_dropped
from brainlayers.project.settings import Parameters
from brainlayers.runtime.stage_code import CODE, write_fingerprints
from brainlayers.study.watching.index import mark_if_outdated


def main(
    results: Annotated[Path, typer.Option(help="The folder of results, which a clone may lack.")],
    subjects: Annotated[
        Path, typer.Option(help="Where to list each study's subjects, for its group stages.")
    ],
    models: Annotated[
        Path, typer.Option(help="Where to fingerprint the networks that lie in local folders.")
    ],
    images: Annotated[Path, typer.Option(help="Where to fingerprint your own training images.")],
    index: Annotated[Path, typer.Option(help="The folder from index_study, to mark if a study has changed.")],
    out: Annotated[list[Path], typer.Option(help="A file to write, for later stages to wait for.")],
    params: Params = PARAMS,
) -> None:
    """Refuse a plan that cannot run, list the subjects, look for edits, and set aside unplanned stores."""
    # Stages of the user's own may have sections too.
    ours = {name: section for name, section in read_params(params).items() if name in Parameters.model_fields}
    settings = validate(ours, Parameters, params)
    refuse(f"{params}: {problem}" for problem in inconsistencies(settings))
    plan = settings.run.model_dump()
    with atomic_folder(subjects) as folder:
        for study in settings.studies:
            (folder / study).mkdir()
            lists = {kind: subjects_of(plan, kind, study) for kind in ("bold", "meg")}
            lists["meg"] += ["time_rdms"] * (study in plan["time_rdms"])
            for kind, value in {**lists, "decoding": study in plan["decoding"]}.items():
                (folder / study / f"{kind}.json").write_text(json.dumps(value), encoding="utf-8")
    watch_folders(settings.models, models)
    rendered = [f"data/raw/{name}" for name in (*settings.render_objects, *settings.render_fonts)]
    watch_own_images(settings.train_cnn, rendered, images)
    mark_if_outdated(index, {name: Path(study.folder) for name, study in settings.studies.items()})
    planned, read = pipeline_paths()
    CODE.mkdir(parents=True, exist_ok=True)
    write_fingerprints(path for path in read if path.parent == CODE)
    for path in set_aside_dropped(planned, read):
        print(f"Moved {path} to {DROPPED}, since no stage makes it any more.")
    results.mkdir(parents=True, exist_ok=True)
    for path in out:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("ready\n", encoding="utf-8")


if __name__ == "__main__":
    run(main)
