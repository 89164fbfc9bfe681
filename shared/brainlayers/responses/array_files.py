"""Reading the array files of numpy, MATLAB and rsatoolbox. No reader here can run a pickle."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError, listing

RDM_SUFFIXES = (".npy", ".npz", ".mat", ".h5")
_SUBJECT_NAMES = ("subject", "subjects", "subject_id", "subj", "sub", "participant", "participant_id")
_NUMERIC = "biuf"


@dataclass(frozen=True)
class RdmFile:
    values: Array
    """In the file's own layout."""
    labels: dict[str, list[str]]
    """Lists that may name the stimuli."""
    subjects: list[str]
    """Empty where the file names none."""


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
        return RdmFile(open_numbers(path), {}, [])
    with _explained(path):
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return _among_variables(dict(archive), path)
        if not h5py.is_hdf5(path):
            return _among_variables(_matlab_variables(path), path)
        with h5py.File(path, "r") as file:
            if "dissimilarities" in file:
                return _rsatoolbox(file, path)
            variables = {name: _hdf5_array(item) for name, item in _datasets(file)}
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


def _matlab_variables(path: Path) -> dict[str, Array]:
    variables = loadmat(path, simplify_cells=True)
    return {name: np.asarray(value) for name, value in variables.items() if not name.startswith("__")}


def _datasets(group: h5py.Group) -> list[tuple[str, h5py.Dataset]]:
    return [(name, item) for name, item in group.items() if getattr(item, "shape", None) is not None]


def _hdf5_array(item: h5py.Dataset) -> Array:
    # MATLAB 7.3 writes its axes in reverse, text as UTF-16 codes, and cells as references.
    match item.attrs.get("MATLAB_class"):
        case None:
            return np.asarray(item)
        case b"char":
            rows = np.asarray(item).T
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in rows])
        case b"cell":
            return np.array([_hdf5_array(item.file[cell]) for cell in np.ravel(item)], dtype=object).squeeze()
    return np.asarray(item).T.squeeze()


def _rsatoolbox(file: h5py.File, path: Path) -> RdmFile:
    patterns, rdms = (
        {name: _texts(values) for name, values in [*_datasets(group), *group.attrs.items()]}
        for group in (file["pattern_descriptors"], file["rdm_descriptors"])
    )
    if len(rois := {roi for name in rdms if name.lower() == "roi" for roi in rdms[name]}) > 1:
        raise InputError(f"{path} holds RDMs of {listing(sorted(rois))}. Save each ROI in a file of its own.")
    # rsatoolbox numbers every RDM's rows under `index`, whatever they stand for.
    patterns.pop("index", None)
    subjects = next((rdms[name] for name in rdms if name.lower() in _SUBJECT_NAMES), [])
    return RdmFile(np.asarray(file["dissimilarities"]), patterns, subjects)


def _among_variables(variables: dict[str, Array], path: Path) -> RdmFile:
    """The one numeric array, or else the one that is named after the ROI or `rdm`."""
    labels, subjects, arrays = {}, [], {}
    for name, values in variables.items():
        if name.lower() in _SUBJECT_NAMES:
            subjects = _texts(values)
        elif name == "stimulus_id" or values.dtype.kind in "OSU":
            labels[name] = _texts(values)
        elif values.dtype.kind in _NUMERIC and values.size > 1:
            arrays[name] = values
    roi = path.stem.lower()
    wanted = ("rdm", "rdms", roi, f"{roi}_rdm", f"{roi}_rdms")
    found = [name for name in arrays if len(arrays) == 1 or name.lower() in wanted]
    if len(found) != 1:
        contents = listing(f"{name} {values.shape}" for name, values in variables.items())
        raise InputError(
            f"{path} should hold one numeric array of RDMs, outside any struct or cell, but its arrays are: "
            f"{contents}. Save the RDMs alone, or call them 'rdms'."
        )
    return RdmFile(arrays[found[0]], labels, subjects)


def _texts(values: Any) -> list[str]:
    def text(value: object) -> str:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return (value.decode() if isinstance(value, bytes) else str(value)).strip()

    return [text(value) for value in np.ravel(values).tolist()]
