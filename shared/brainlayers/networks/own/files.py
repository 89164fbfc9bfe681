"""The files that a user's own network is made from, found without running its code or importing torch."""

import ast
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from brainlayers.core.errors import InputError, refuse
from brainlayers.core.params import user_path
from brainlayers.networks.model_settings import OwnModelSettings
from brainlayers.study.files.folders import files_under

# A module may write its log whenever it is imported, which would never let the pipeline rest.
_NEVER_READ = ("", ".log")


def own_model_files(settings: OwnModelSettings, place: str = "own_models") -> list[Path]:
    """Every file on which the model's responses depend: those of `code_files`, then the weights."""
    check_own_model(settings, place)
    return list(dict.fromkeys([*code_files(settings.code, settings.also_reads), user_path(settings.weights)]))


def check_own_model(settings: OwnModelSettings, place: str) -> None:
    """Refuse what can be seen to be wrong without running the user's code."""
    problems, remedy = [], "Give its path from the project's folder."
    for key, file in {"code": settings.code, "weights": settings.weights}.items():
        if not user_path(file).is_file():
            problems.append(f"{place}.{key}: there is no file {file}. {remedy}")
    for text in settings.also_reads:
        if not user_path(text).exists():
            problems.append(f"{place}.also_reads: there is no file or folder {text}. {remedy}")
    if not settings.code.endswith(".py"):
        problems.append(f"{place}.code is {settings.code}, but should be a Python file ending in .py.")
    refuse(problems)


def code_files(code: str, also_reads: Sequence[str] = ()) -> list[Path]:
    """`code`, the user's modules that it imports at any remove, and the files that any of them names.

    Installed libraries are left out. The search errs towards too many files, which costs only their hashing.
    """
    given = [user_path(code), *(file for text in also_reads for file in _within(user_path(text)))]
    roots = import_roots(user_path(code))
    trees: dict[Path, ast.AST] = {}
    found = {file.resolve(): file for file in given}
    # A module that is found late may extend sys.path for one that was read early.
    while unread := [file for file in found.values() if file.suffix == ".py" and file not in trees]:
        trees |= {file: _parse(file) for file in unread}
        roots += [root for file in unread for root in _added_roots(file, trees[file]) if root not in roots]
        for file, tree in trees.items():
            for used in (*_imported(file, tree, roots), *_named(file, tree)):
                found.setdefault(used.resolve(), Path(os.path.normpath(used)))
    return list(found.values())


def import_roots(code: Path) -> list[Path]:
    """Where `code` finds its imports: beside itself, as a script does, and in the repository."""
    return [code.parent, Path()]


def is_users(file: Path) -> bool:
    """Whether a module's file is neither Python's, nor an installed library's, nor brainlayers' own."""
    return not any(map(file.resolve().is_relative_to, _library_folders()))


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return [Path(folder).resolve() for folder in [*folders, str(Path(__file__).parents[2])]]


def _within(path: Path) -> list[Path]:
    names = files_under(path) if path.is_dir() else [""]
    return [path / name for name in names if "__pycache__" not in name and (path / name).is_file()]


def _parse(file: Path) -> ast.AST:
    try:
        return ast.parse(file.read_bytes(), str(file))
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from error
    except (SyntaxError, ValueError):
        # It may never be imported. If it is, running it gives the better message.
        return ast.Module([], [])


def _imported(file: Path, tree: ast.AST, roots: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _absolute_import(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            above = file.parent.joinpath(*[".."] * (node.level - 1))
            for name in (f"{node.module or ''}.{alias.name}" for alias in node.names):
                yield from _module_files(name, [above]) if node.level else _absolute_import(name, roots)
    # As in importlib.import_module("blocks"), or in a package's __all__.
    for text in _texts(tree):
        if all(part.isidentifier() for part in text.lstrip(".").split(".")):
            yield from _module_files(text, [*roots, file.parent])


def _absolute_import(name: str, roots: Sequence[Path]) -> list[Path]:
    return list(_module_files(name, roots)) or list(_module_files(name, _development_root(name)))


def _module_files(name: str, roots: Iterable[Path]) -> Iterator[Path]:
    """The files that importing the dotted `name` would run, from any of `roots`."""
    for folder in roots:
        for part in filter(None, name.split(".")):
            folder = folder / part
            yield from filter(os.path.isfile, [folder.with_name(f"{part}.py"), folder / "__init__.py"])


def _development_root(name: str) -> list[Path]:
    """The folder of a package that was installed with `pip install -e`, and so changes in place."""
    top = name.partition(".")[0]
    try:
        spec = find_spec(top)
    except ValueError:
        return []
    if spec is None or not spec.has_location or not is_users(origin := Path(str(spec.origin))):
        return []
    return [origin.parents[origin.stem == "__init__"]]


def _added_roots(file: Path, tree: ast.AST) -> list[Path]:
    """The folders that a module which touches sys.path may be adding to it."""
    if not any(
        isinstance(node, ast.Attribute) and ast.unparse(node) == "sys.path" for node in ast.walk(tree)
    ):
        return []
    bases = [file.parent, file.parent / "..", Path()]
    # A text such as '/lib' may be a whole path, or the end of one.
    texts = [form for text in _texts(tree) for form in (text, text.lstrip("/"))]
    return [*bases, *filter(os.path.isdir, (base / text for base in bases for text in texts))]


def _named(file: Path, tree: ast.AST) -> Iterator[Path]:
    """Such as a configuration, or a bank of filters."""
    for text in _texts(tree):
        if Path(text).suffix not in _NEVER_READ:
            yield from filter(os.path.isfile, [file.parent / text, file.parent / ".." / text, Path(text)])


def _texts(tree: ast.AST) -> list[str]:
    values = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in values if isinstance(value, str) and value.isprintable()]
