"""Problems between sections of params.yaml: names that one uses and no other defines."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from brainlayers.core.errors import listing, spelling_hint
from brainlayers.project.settings import Parameters


def inconsistencies(params: Parameters) -> Iterator[str]:
    run = params.run
    with_bold = [entry.study for entry in run.bold.values()]
    with_meg = [entry.study for entry in run.meg.values()]
    with_responses = run.fmri + run.given
    any_model = "models, own_models or train_cnn"
    for place, used, source, defined in [
        ("run.bold", with_bold, "studies", params.studies),
        ("run.meg", with_meg, "studies", params.studies),
        ("run.given", run.given, "studies", params.studies),
        ("run.behaviour", run.behaviour, "studies", params.studies),
        ("run.sensors", run.sensors, "studies", params.studies),
        ("run.toy_models", run.toy_models, "studies", params.studies),
        ("run.fmri", run.fmri, "run.bold", with_bold),
        ("run.rsa", run.rsa, "run.fmri or run.given", with_responses),
        ("run.ceilings", run.ceilings, "run.fmri or run.given", with_responses),
        ("run.categories", run.categories, "run.fmri or run.given", with_responses),
        ("run.encoding", run.encoding, "run.rsa", run.rsa),
        ("run.searchlight", run.searchlight, "run.rsa", run.rsa),
        ("run.searchlight", run.searchlight, "run.fmri", run.fmri),
        ("run.fusion", run.fusion, "run.rsa", run.rsa),
        ("run.time_rdms", run.time_rdms, "studies", params.studies),
        ("run.fusion", run.fusion, "run.meg or run.time_rdms", with_meg + run.time_rdms),
        ("run.time_rsa", run.time_rsa, "run.meg or run.time_rdms", with_meg + run.time_rdms),
        ("run.sensor_encoding", run.sensor_encoding, "run.meg", with_meg),
        ("run.sensor_encoding", run.sensor_encoding, "run.rsa or run.time_rsa", run.rsa + run.time_rsa),
        ("run.layer_categories", run.layer_categories, "run.rsa", run.rsa),
        ("run.checkpoints", [pair.study for pair in run.checkpoints.values()], "run.rsa", run.rsa),
        ("run.checkpoints", [pair.model for pair in run.checkpoints.values()], "train_cnn", params.train_cnn),
        ("run.decoding", run.decoding, "run.meg", with_meg),
        ("run.sources", run.sources, "run.decoding", run.decoding),
        ("run.order", run.order, "run.decoding", run.decoding),
        ("run.order", run.order.values(), "run.sensors", run.sensors),
        ("run.rsa_models", run.rsa_models, any_model, params.model_names),
        ("run.sensor_models", run.sensor_models, any_model, params.model_names),
        ("score_models", params.score_models.own_names, "own_models", params.own_models),
        (
            "simulate_objects",
            [s.model for s in params.simulate_objects.values()],
            any_model,
            params.model_names,
        ),
    ]:
        yield from _undefined(place, used, source, defined)
    for name, kind, count in [
        *((name, "bold", s.subjects) for name, s in params.simulate_objects.items()),
        *((name, "meg", s.eeg_subjects) for name, s in params.simulate_objects.items()),
        *((name, "meg", s.n_subjects) for name, s in params.simulate_characters.items()),
    ]:
        used = [entry.subject for entry in getattr(run, kind).values() if entry.study == name]
        made = [f"sub-{number:02}" for number in range(1, count + 1)]
        yield from _undefined(f"run.{kind}", used, f"the simulated subjects of {name}", made)
    yield from _repeated(any_model, params.model_names)
    yield from _repeated("run.fmri or run.given", with_responses)
    yield from _repeated("run.rsa or run.ceilings", run.rsa + run.ceilings)
    for name in sorted({*run.rsa, *run.ceilings} & {*run.time_rsa}):
        yield f"'{name}' has ROIs, so move it from run.time_rsa to run.fusion."
    for key, entries in run:
        if isinstance(entries, list) and key not in ("fmri", "given", "rsa", "ceilings"):
            yield from _repeated(f"run.{key}", entries)
    for studies, sections in [(with_bold, ("bold", "rois")), (with_meg, ("meg", "decode"))]:
        for name in sorted(params.studies.keys() & studies):
            for section in sections:
                if getattr(params.studies[name], section) is None:
                    yield f"studies.{name}.{section} is missing. Write `{section}: {{}}` for the defaults."


def _undefined(place: str, used: Iterable[str], source: str, defined: Collection[str]) -> Iterator[str]:
    for name in dict.fromkeys(used):
        if name not in defined:
            choices, hint = listing(dict.fromkeys(defined)), spelling_hint(name, defined)
            yield f"{place} names '{name}', which is not under {source} ({choices}).{hint}"


def _repeated(place: str, names: Iterable[str]) -> Iterator[str]:
    return (f"'{name}' stands twice under {place}. Keep one." for name, n in Counter(names).items() if n > 1)
