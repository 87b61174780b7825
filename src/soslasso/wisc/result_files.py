"""Writing and reading `results.mat` and `results.json`."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from soslasso.formats.matlab import MAX_NUMBERS, read_variable, write_records
from soslasso.study.schema import listed
from soslasso.wisc.documents import read_document
from soslasso.wisc.results import COUNTS, FORMAT_VERSION, balanced_error
from soslasso.wisc.stubs import holds_results

_MAX_JSON_BYTES = 2 * 2**30
_CHARACTER_COLUMNS = ("data_varname", "metadata", "metadata_varname")
_OLDER = {"Wnz": "nzvox", "target": "target_label", "iterations": "iter"}
_OLDER_SIMILARITY = {"nzv": "nzvox", "normalize": "normalize_data"}
# How JSONlab, which the toolbox uses, spells what JSON cannot.
_SPECIAL = {"_NaN_": np.nan, "_Inf_": np.inf, "-_Inf_": -np.inf}


def _to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    if isinstance(value, np.ndarray):
        matrix = value[:, None] if value.ndim == 1 else value
        if matrix.dtype == bool:
            matrix = matrix.astype(int)
        if np.isfinite(matrix).all():
            return matrix.tolist()
        return [[_to_json(number) for number in row] for row in matrix.tolist()]
    if isinstance(value, float) and not np.isfinite(value):
        return {np.inf: "_Inf_", -np.inf: "-_Inf_"}.get(value, "_NaN_")
    return value


def write_results(path: Path, records: list[dict[str, Any]]) -> None:
    """Write the records in the format that the suffix names."""
    if path.suffix == ".json":
        with path.open("w", encoding="utf-8") as stream:
            for position, record in enumerate(records):
                stream.write(",\n" if position else "[")
                stream.write(json.dumps(_to_json(record), allow_nan=False))
            stream.write("]\n")
    else:
        columns = {key: np.array(list(records[0][key]), "U1") for key in _CHARACTER_COLUMNS if "Wz" in records[0]}
        write_records(path, "results", [record | columns for record in records])


def _plain(value: Any) -> Any:
    """A value from either format, with scalars and single structs unwrapped and None for empty."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]
    if isinstance(value, dict):
        if "_ArraySize_" in value and not value.get("_ArrayData_"):
            return None
        return {key: _plain(item) for key, item in value.items()} or None
    if isinstance(value, list):
        try:
            value = np.array(value, dtype=float)
        except (TypeError, ValueError):
            return [_plain(item) for item in value]
    if isinstance(value, np.ndarray) and value.size <= 1:
        return value.item() if value.size else None
    return _SPECIAL.get(value, value) if isinstance(value, str) else value


def _flat(value: Any) -> np.ndarray:
    return np.asarray([] if value is None else value, dtype=float).ravel()


def _places(stored: Any, n_voxels: int, name: str) -> np.ndarray:
    places = _flat(stored)
    if not ((places >= 1) & (places <= n_voxels)).all():
        raise ValueError(f"{name} must lie from 1 to nvox")
    return places.astype(int) - 1


def _modern_similarity(record: dict[str, Any]) -> dict[str, Any]:
    record = {_OLDER_SIMILARITY.get(key, key): value for key, value in record.items()}
    U, selected = _flat(record["Uz"]), _flat(record.get("nz_rows")) != 0
    if record.get("Uix") is not None:  # older files number the non-zero rows
        selected = np.zeros(int(record["nvox"]), bool)
        selected[_places(record["Uix"], len(selected), "Uix")] = True
    record.pop("Uix", None)
    if not len(U):
        U = U.reshape(0, int(record.get("rank") or 0))
    elif len(selected) and np.shape(record["Uz"])[:1] != selected.shape:
        U = U.reshape(selected.sum(), -1)
    else:  # every row was saved
        U = U.reshape(len(record["Uz"]), -1)
        selected = U.any(axis=1)
        U = U[selected]
    return {"nzvox": len(U)} | record | {"Uz": U, "nz_rows": selected}


def _modern(stored: dict[str, Any]) -> dict[str, Any]:
    record = {_OLDER.get(key, key): _plain(value) for key, value in stored.items()}
    if record.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError("a newer version of soslasso wrote it")
    if "Uz" in record:
        return _modern_similarity(record)
    record["Wz"], record["Yz"] = _flat(record["Wz"]), _flat(record.get("Yz"))
    if "Wix" in record:  # older files keep the non-zero weights alone, and count their errors
        n_voxels = record["nvox"]
        places = _places(record.pop("Wix"), n_voxels, "Wix")
        if len(record["Wz"]) == len(places):
            weights, record["Wz"] = record["Wz"], np.zeros(int(n_voxels))
            record["Wz"][places] = weights
        for suffix in "12":
            record["err" + suffix] = balanced_error(*(record[name + suffix] for name in COUNTS))
    return record | {"nz_rows": record["Wz"] != 0}


def read_stored(path: Path) -> Any:
    """The contents of what may be a results file, unchecked."""
    is_matlab = path.suffix.lower() == ".mat"
    stored = read_variable(path, "results") if is_matlab else read_document(path, _MAX_JSON_BYTES)
    return stored.get("results", stored) if isinstance(stored, dict) else stored


def parse_results(stored: Any, path: Path) -> list[dict[str, Any]]:
    """Check stored results, and bring them to today's form."""
    if not holds_results(stored):
        raise ValueError(f"{path} holds no results: there is no field Wz or Uz.")
    records = listed(stored)
    try:
        n_weights = sum(abs(int(_plain(record["nvox"]) or 0)) for record in records if {"Wix", "Uix"} & set(record))
        if n_weights > MAX_NUMBERS:
            raise ValueError(f"it declares {n_weights:,} weights, and the limit is {MAX_NUMBERS:,}")
        return [_modern(record) for record in records]
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        reason = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} cannot be read as results: {reason}.") from None


def read_results(path: str | PathLike[str]) -> list[dict[str, Any]]:
    """Read a `results.mat` or `results.json`, from this package or from any version of the toolbox.

    Returns
    -------
    list of dict
        One per subject per model, in the file's order and under today's field names. `Wz` covers every filtered
        column, and `err1` (test) and `err2` (training) are balanced error rates, also where the file holds counts.
        A similarity analysis has `Uz`, with a row for each true entry of `nz_rows`, and relative errors.
    """
    return parse_results(read_stored(Path(path)), Path(path))
