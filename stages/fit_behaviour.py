from pathlib import Path
from typing import Annotated

import typer

from brainlayers.runtime.stage import PARAMS, Out, Params, run
from brainlayers.analyses.behaviour.group import shuffle_evidence, write_behaviour
from brainlayers.analyses.behaviour.table import read_behaviour
from brainlayers.core.plan import shuffles_labels
from brainlayers.core.store import write_store
from brainlayers.study.files.parts import read_part


def main(
    behaviour: Annotated[Path, typer.Option(help="The study's behaviour.json, from index_study.")],
    out: Out,
    params: Params = PARAMS,
) -> None:
    """Fit psychometric and response-time curves, and test whether perception is categorical."""
    part = read_part(behaviour)
    trials = read_behaviour(part.folder)
    if shuffled := shuffles_labels(params):
        trials = shuffle_evidence(trials)
    with write_store(out, "behaviour", [part], {"shuffle_labels": shuffled}) as store:
        write_behaviour(store, trials)


if __name__ == "__main__":
    run(main)
