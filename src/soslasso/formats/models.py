"""Saved models: a zip of one JSON description and .npy arrays. Loading one runs none of its contents."""

import dataclasses
import functools
import importlib
import inspect
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy

import soslasso
from soslasso.formats.atomic import atomic_file

# Version 2 added losses, Series and classes as values. Whatever version 1 holds is read as it always was.
FORMAT, VERSION = "soslasso model", 2
MODEL_FILE = "model"
_DESCRIPTION = "model.json"
_PLAIN_KINDS = "biufUSMm"
# Classes are stored by their public names, so that moving one between files breaks no saved model.
_RECORDS = {
    "Sets": "soslasso.sets",
    "Coding": "soslasso.data",
    "Factor": "soslasso.data",
    "PathResult": "soslasso.solvers",
    "Proximal": "soslasso.solvers",
    "FitStatistics": "soslasso.inference.least_squares_summary",
    "TermErrors": "soslasso.inference.standard_errors",
    "Baseline": "soslasso.inference",
    "TableModel": "soslasso.tabular",
    "Column": "soslasso.tabular",
    "Outcome": "soslasso.tabular",
    "StudyModel": "soslasso.study",
    "Decoder": "soslasso.study",
    "VariantEffects": "soslasso.tabular",
}


class _NewerFormat(Exception):
    pass


@functools.cache
def _class_named(name: str) -> type | None:
    """The only classes that a file can name: our records, penalties, losses and estimators, and splitters."""
    if name in _RECORDS:
        return getattr(importlib.import_module(_RECORDS[name]), name)
    for module, methods in (
        ("soslasso.penalties", ("prox", "get_params")),
        ("soslasso.losses", ("pointwise", "get_params")),
        ("soslasso", ("fit", "get_params")),
        ("sklearn.model_selection", ("split", "get_n_splits")),
    ):
        home = importlib.import_module(module)
        found = getattr(home, name) if name in home.__all__ else None
        if isinstance(found, type) and all(hasattr(found, method) for method in methods):
            return found
    return None


def _state(value: Any) -> dict[str, Any]:
    if type(value).__name__ in _RECORDS:
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value)


def _encode(value: Any, store: Callable[[np.ndarray], str], place: str) -> Any:
    def each(items: Any) -> list[Any]:
        return [_encode(item, store, place) for item in items]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(item) for item in value.items()]}
    if scipy.sparse.issparse(value):
        rows = scipy.sparse.csr_array(value)
        return {"csr": each([rows.data, rows.indices, rows.indptr, rows.shape])}
    if isinstance(value, type) and _class_named(value.__name__) is value:  # such as what RepeatedKFold repeats
        return {"class": value.__name__}
    if hasattr(value, "iloc") and value.ndim == 1:  # a Series is matched to features by its index
        return {"series": each([value.to_numpy(), value.index.to_numpy()])}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in _PLAIN_KINDS:
            return {"array": store(array)}
        return {"objects": [each(array.ravel()), list(array.shape)]}
    if isinstance(value, np.random.RandomState):
        return {"random_state": each(value.get_state())}
    if isinstance(value, np.random.Generator) and type(value.bit_generator) is np.random.PCG64:
        return {"generator": _encode(value.bit_generator.state, store, place)}
    if _class_named(name := type(value).__name__) is type(value):
        state = {key: _encode(item, store, f"{name}.{key}") for key, item in _state(value).items()}
        return {"object": [name, state]}
    raise ValueError(f"{place} is a {name}, which is not plain data and so cannot be saved.")


def _known_class(name: str) -> type:
    kind = _class_named(name)
    if kind is None:
        raise ValueError(f"it names an unknown class, {name!r}")
    return kind


def _build(name: str, state: dict[str, Any]) -> Any:
    kind = _known_class(name)
    if name in _RECORDS:
        return kind(**state)
    made: Any = object.__new__(kind)
    # A parameter that is newer than the file gets its default.
    parameters = inspect.signature(kind).parameters.values() if hasattr(kind, "get_params") else ()
    vars(made).update({p.name: p.default for p in parameters if p.default is not p.empty})
    vars(made).update(state)
    return made


def _decode(node: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_decode(item, fetch) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag == "object":
        name, state = body
        return _build(name, {key: _decode(item, fetch) for key, item in state.items()})
    body = _decode(body, fetch)
    if tag == "class":
        return _known_class(body)
    if tag == "csr":
        matrix = scipy.sparse.csr_array(tuple(body[:3]), shape=body[3])
        matrix.check_format(full_check=True)  # SciPy's products trust the indices
        return matrix
    if tag == "series":
        import pandas as pd

        return pd.Series(*body)
    if tag == "objects":
        return np.fromiter(body[0], dtype=object).reshape(body[1])
    if tag == "random_state":
        generator = np.random.RandomState()
        generator.set_state(tuple(body))
        return generator
    if tag == "generator":
        bits = np.random.PCG64()
        bits.state = body
        return np.random.Generator(bits)
    simple: dict[str, Callable[[Any], Any]] = {"float": float, "tuple": tuple, "dict": dict, "array": fetch}
    return simple[tag](body)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one file of plain data, which later releases can read. It is never a pickle.

    Parameters
    ----------
    model : estimator, PathResult, TableModel, penalty or Sets
        Parameters that are code, such as a function given as `scoring`, cannot be saved.
    path : path-like
        The file appears whole or not at all.
    """
    if _class_named(type(model).__name__) is not type(model):
        raise ValueError(f"A {type(model).__name__} cannot be saved. Give a soslasso estimator, path or model.")
    with atomic_file(path) as partial, zipfile.ZipFile(partial, "w") as archive:

        def store(array: np.ndarray) -> str:
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
            return name

        description = {"format": FORMAT, "version": VERSION, "written_by": soslasso.__version__}
        description["model"] = _encode(model, store, "The model")
        # Without a date, equal models are equal files.
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description, allow_nan=False))


def _read(archive: zipfile.ZipFile, size: int) -> Any:
    if sum(member.file_size for member in archive.filelist) > 20 * size + 10**6:
        raise ValueError("it unpacks to far more than its size")
    description = json.loads(archive.read(_DESCRIPTION))
    if description["format"] != FORMAT:
        raise ValueError(f"its format is {description['format']!r}")
    if description["version"] not in range(1, VERSION + 1):
        raise _NewerFormat(description["version"])

    @functools.cache
    def fetch(name: str) -> np.ndarray:
        with archive.open(name) as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
            if stream.read(1):  # reading to the end also checks the checksum
                raise ValueError(f"{name} is longer than its array")
        return array

    return _decode({"object": description["model"]["object"]}, fetch)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or by `soslasso fit`.

    Parameters
    ----------
    path : path-like
        The file, or the folder that `soslasso fit` or `soslasso run` wrote.
    """
    path = Path(path)
    path = path / MODEL_FILE if path.is_dir() else path
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path.stat().st_size)
        except _NewerFormat as error:
            raise ValueError(
                f"{path} is in version {error} of the model format, and this release reads "
                f"up to version {VERSION}. Upgrade soslasso."
            ) from None
        except Exception as error:  # damage surfaces as anything from BadZipFile to KeyError
            raise ValueError(f"{path} is damaged, or is not a soslasso model ({error}).") from error
