"""Reading the array files of numpy, MATLAB and rsatoolbox. No reader here can run a pickle."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatlabOpaque

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing

RDM_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")
_NUMERIC = "biuf"
_SUBJECTS = ("subject", "subj", "sub", "participant")
_TIMES = ("time", "timepoint", "time_point")
_REPEATS = ("session", "sess", "ses", "run", "fold", "split", "half", "repeat", "repetition", "block", "day")
_REGIONS = ("roi", "region", "area", "mask")


@dataclass(frozen=True)
class RdmFile:
    values: Array
    """In the file's own layout."""
    labels: dict[str, list[str]] = field(default_factory=dict)
    """Lists that may describe the stimuli."""
    subjects: list[str] = field(default_factory=list)
    """Empty where the file names none."""
    times: Array | None = None
    """The list called `time` or `times`, as it is."""
    repeats: dict[str, list[str]] = field(default_factory=dict)
    """Lists that tell one person's RDMs apart, such as `session`, `fold` or `time`."""
    descriptors: dict[str, list[str]] = field(default_factory=dict)
    """Any other lists that are known to describe the RDMs, not the stimuli."""
    reordered: bool = False
    """Whether rsatoolbox has moved the rows since they were numbered."""
    measure: str = ""
    """rsatoolbox's name for the dissimilarity, or the text of a variable called `measure`."""


def open_numbers(path: Path) -> Array:
    """A .npy file, left on disk."""
    with _explained(path):
        values = np.lib.format.open_memmap(path, mode="r")
    if values.dtype.kind not in _NUMERIC:
        raise InputError(f"{path} holds {values.dtype}, but should hold real numbers.")
    return values


def read_rdm_file(path: Path) -> RdmFile:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return RdmFile(open_numbers(path))
    with _explained(path):
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return _among_variables(dict(archive), path)
        if not h5py.is_hdf5(path):
            return _among_variables(dict(_matlab_variables(loadmat(path, simplify_cells=True), path)), path)
        with h5py.File(path, "r") as file:
            if "pattern_descriptors" in file:
                return _rsatoolbox(file, path)
            variables = dict(_hdf5_variables(file, path))
        return _among_variables(variables, path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each library has many errors of its own for a damaged file.
        raise InputError(
            f"{path} cannot be read: it is damaged, is not a {path.suffix} file, or holds pickled objects, "
            f"which are never loaded ({type(error).__name__}). Save it as plain arrays of numbers or text."
        ) from error


def _matlab_object(path: Path) -> InputError:
    return InputError(
        f"{path} holds a MATLAB object, such as a string array, a categorical or a table, which only MATLAB "
        "can read. It may label the RDMs. Save labels with cellstr(labels), and leave other objects out."
    )


def _matlab_variables(struct: Mapping[str, Any], path: Path, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """The fields of structs count as variables, named `struct.field`."""
    for name, value in struct.items():
        # MATLAB keeps the contents of all objects, however deeply nested, in this one variable.
        if name == "__function_workspace__" or isinstance(value, MatlabOpaque):
            raise _matlab_object(path)
        if isinstance(value, dict):
            yield from _matlab_variables(value, path, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, np.asarray(value)


def _hdf5_variables(group: h5py.Group, path: Path, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Datasets and attributes, at any depth."""
    for name, item in group.items():
        if name.startswith("#") or "MATLAB_empty" in item.attrs:
            continue
        if isinstance(item, h5py.Group):
            yield from _hdf5_variables(item, path, f"{prefix}{name}.")
        elif item.shape is not None:
            yield prefix + name, _hdf5_array(item, path)
            yield from _attributes(item, f"{prefix}{name}.")
    yield from _attributes(group, prefix)


def _attributes(item: h5py.HLObject, prefix: str) -> Iterator[tuple[str, Array]]:
    return ((prefix + name, np.asarray(item.attrs[name])) for name in item.attrs if "MATLAB" not in name)


def _hdf5_array(item: h5py.Dataset, path: Path) -> Array:
    if "MATLAB_object_decode" in item.attrs:
        raise _matlab_object(path)
    # MATLAB 7.3 writes its axes in reverse, text as UTF-16 codes, and cells as references.
    match item.attrs.get("MATLAB_class"):
        case None:
            return np.asarray(item)
        case b"char":
            rows = np.asarray(item).T
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in rows])
        case b"cell":
            cells = [_hdf5_array(item.file[cell], path) for cell in np.ravel(item)]
            return np.array(cells, dtype=object).squeeze()
    return np.asarray(item).T.squeeze()


def _rsatoolbox(file: h5py.File, path: Path) -> RdmFile:
    patterns, each, shared = (
        dict(_hdf5_variables(file[name], path)) if name in file else {}
        for name in ("pattern_descriptors", "rdm_descriptors", "descriptors")
    )
    # rsatoolbox numbers rows and RDMs under `index`, whatever they stand for.
    rows = patterns.pop("index", np.arange(0))
    each.pop("index", None)
    lists = {name: values for name, values in shared.items() if _is_called(name, _SUBJECTS)} | each
    return RdmFile(
        np.asarray(file["dissimilarities"]),
        labels={name: _texts(values) for name, values in patterns.items()},
        descriptors={
            name: _texts(values) for name, values in lists.items() if values.ndim < 2 and not _is_known(name)
        },
        reordered=not np.array_equal(rows, np.arange(len(rows))),
        measure=str(file.attrs.get("dissimilarity_measure", "")),
        **_known_lists(lists, file["dissimilarities"].shape, path),
    )


def _among_variables(variables: dict[str, Array], path: Path) -> RdmFile:
    """The one numeric array, or else the one that is named after the ROI or `rdm`."""
    roi = path.stem.lower()
    wanted = ("rdm", "rdms", roi, f"{roi}_rdm", f"{roi}_rdms")
    others = {name: values for name, values in variables.items() if name in wanted or not _is_known(name)}
    arrays = [
        name
        for name, values in others.items()
        if values.dtype.kind in _NUMERIC and values.size > 1 and name != "stimulus_id"
    ]
    found = [name for name in arrays if len(arrays) == 1 or name.lower().rpartition(".")[2] in wanted]
    if len(found) != 1:
        contents = listing(f"{name} {values.shape}" for name, values in variables.items())
        raise InputError(
            f"{path} should hold one numeric array of RDMs, outside any cell or array of structs, but its "
            f"arrays are: {contents}. Save the RDMs alone, or call them 'rdms'."
        )
    values = others.pop(found[0])
    labels = {name: _texts(own) for name, own in others.items() if name == "stimulus_id" or _may_label(own)}
    known = _known_lists(
        {name: own for name, own in variables.items() if name != found[0]}, values.shape, path
    )
    return RdmFile(values, labels, measure="".join(_texts(variables.get("measure", []))), **known)


def _may_label(values: Array) -> bool:
    """Text, or a list of whole numbers."""
    if values.dtype.kind not in _NUMERIC:
        return values.size > 1
    return values.squeeze().ndim == 1 and bool((values % 1 == 0).all())


def _is_called(name: str, words: tuple[str, ...]) -> bool:
    """Whatever the spelling: `Subjects`, `subj_id` and `info.subjectNames` are all called a subject."""
    pattern = rf"({'|'.join(words)})s?([_ ]?(id|name|label|number|num|nr|no|idx|index)s?)?"
    return bool(re.fullmatch(pattern, name.rpartition(".")[2], re.IGNORECASE))


def _is_known(name: str) -> bool:
    return _is_called(name, _SUBJECTS + _TIMES + _REPEATS + _REGIONS)


def _known_lists(lists: dict[str, Array], shape: tuple[int, ...], path: Path) -> dict[str, Any]:
    """The `subjects`, `times` and `repeats` of an `RdmFile` whose values have this `shape`."""

    def called(words: tuple[str, ...]) -> dict[str, Array]:
        return {name: np.ravel(values) for name, values in lists.items() if _is_called(name, words)}

    for values in called(_REGIONS).values():
        if len(values) in shape and len(rois := set(_texts(values))) > 1:
            raise InputError(f"{path} holds RDMs of {listing(sorted(rois))}. Save each ROI in its own file.")
    return {
        "subjects": _texts(max(called(_SUBJECTS).values(), key=len, default=[])),
        "times": next(iter(called(_TIMES).values()), None),
        "repeats": {name: _texts(values) for name, values in called(_TIMES + _REPEATS).items()},
    }


def _texts(values: Any) -> list[str]:
    def text(value: object) -> str:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return (value.decode() if isinstance(value, bytes) else str(value)).strip()

    return [text(value) for value in np.ravel(values).tolist()]
