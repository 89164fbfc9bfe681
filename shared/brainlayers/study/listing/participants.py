"""Which task is the experiment, and which subjects did it."""

from collections import Counter
from collections.abc import Iterable, Mapping

from brainlayers.core.errors import listing
from brainlayers.study.files.bids import BidsFile

Tasks = dict[str, Counter[str]]
"""For each subject, the number of runs with events in each task."""


def tasks_done(recordings: Mapping[str, Iterable[BidsFile]]) -> Tasks:
    """From each subject's recordings. A run's versions count once, and a task without events counts 0."""
    done: Tasks = {}
    for subject, files in recordings.items():
        runs = {(file.task, *map(file.entities.get, ("ses", "acq", "run"))): file for file in files}
        done[subject] = Counter()
        for file in runs.values():
            if file.task:
                done[subject][file.task] += bool(file.inherited("events", ".tsv"))
    return done


def main_task(done: Tasks, others: Iterable[str] = ()) -> str | None:
    """The task with the most runs that have events, apart from `others`. None if that is not one task."""
    total = sum(done.values(), Counter[str]())
    for task in others:
        del total[task]
    best = [task for task, count in total.items() if count == max(total.values())]
    return best[0] if len(best) == 1 else None


def who_did(done: Mapping[str, Counter[str]], task: str | None) -> tuple[list[str], list[str]]:
    """The subjects who have runs of `task`, and a sentence that names each of the others.

    All are kept if `task` is None or nobody did it, which the readers then refuse. So are subjects without
    any task, who have ready epochs.
    """
    absent = [subject for subject, tasks in done.items() if tasks and task not in tasks]
    if not any(task in tasks for tasks in done.values()):
        absent = []
    lines = [
        f"{subject} is left out: no run of task '{task}', only of {listing(done[subject])}."
        for subject in absent
    ]
    return [subject for subject in done if subject not in absent], lines
