from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import Out, run
from brainlayers.analyses.fusion.time_rdms import read_time_rdms
from brainlayers.analyses.fusion.time_store import KIND, write_time_rdms
from brainlayers.core.store import write_store
from brainlayers.study.files.parts import read_part


def main(
    rdms: Annotated[Path, typer.Option(help="The study's time_rdms.json, from index_study.")],
    out: Out,
) -> None:
    """Check and label a study's own RDMs over time, time_rdms.{npz,mat,h5,hdf5}."""
    part = read_part(rdms)
    given, notes = read_time_rdms(part.folder)
    with write_store(out, KIND, [part]) as store:
        write_time_rdms(store, given, notes)


if __name__ == "__main__":
    run(main)
