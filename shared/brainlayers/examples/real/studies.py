"""The real example studies, written as ordinary study folders."""

from pathlib import Path

from brainlayers.core.atomic import atomic_folder
from brainlayers.core.errors import InputError, listing
from brainlayers.examples.real import haxby, meg_sample, objects92
from brainlayers.study.files.parts import describe_study

EXAMPLES = {"objects92": objects92, "haxby": haxby, "meg_sample": meg_sample}


def write_example(name: str, out: Path) -> None:
    if name not in EXAMPLES:
        raise InputError(f"There is no example '{name}'. The examples are {listing(EXAMPLES)}.")
    with atomic_folder(out) as folder:
        EXAMPLES[name].write(folder)
        describe_study(folder, name, credit=EXAMPLES[name].CREDIT)
