"""Editing params.yaml while keeping its comments and layout."""

from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from brainlayers.core.params import read_params
from brainlayers.project.raw_data import GENERATORS
from brainlayers.project.release import checkout

# Sections whose keys are the user's own names, each with a stage of its own.
NAMED_SECTIONS = ("studies", "models", "own_models", "train_cnn", *GENERATORS)


def load(path: Path) -> Any:
    read_params(path)  # Explains a file that cannot be read.
    return _yaml().load(path.read_text(encoding="utf-8"))


def save(params: Any, path: Path) -> None:
    text = StringIO()
    _yaml().dump(params, text)
    draft = path.with_name(f".{path.name}.partial")
    draft.write_text(text.getvalue(), encoding="utf-8")
    draft.replace(path)


def with_examples() -> Any:
    return load(checkout() / "params.yaml")


def without_studies() -> Any:
    """This release's defaults, with nothing to run."""
    params = with_examples()
    for section in NAMED_SECTIONS:
        params[section] = {}
    for key, entries in params["run"].items():
        params["run"][key] = {} if isinstance(entries, dict) else []
    return params


def on_one_line(value: dict[str, Any] | list[Any]) -> Any:
    node = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
    node.fa.set_flow_style()
    return node


def add_missing(params: Any, defaults: Any, prefix: str = "") -> list[str]:
    """Give `params` every parameter that only `defaults` has, and return their names."""
    added = []
    for key, default in defaults.items():
        if key not in params:
            params[key] = default
            added.append(prefix + key)
        elif isinstance(default, dict) and isinstance(params[key], dict):
            added += add_missing(params[key], default, f"{prefix}{key}.")
    return added


def renew_defaults(params: Any, former: dict[str, str]) -> list[str]:
    """Give today's default to each `section.name` that has its `former` one, and say so."""
    defaults, renewed = without_studies(), []
    for parameter, value in former.items():
        section, name = parameter.split(".")
        if params[section][name] == value:
            params[section][name] = defaults[section][name]
            renewed.append(f"{parameter} is now {defaults[section][name]}, in place of {value}.")
    return renewed


def update(params: Any, values: dict[str, Any]) -> None:
    """Set the nested `values`, leaving those that stay the same with their comments."""
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(params.get(key), dict):
            update(params[key], value)
        elif key not in params or params[key] != value:
            params[key] = value


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 110
    yaml.representer.add_representer(
        type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml
