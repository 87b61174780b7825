"""What the metadata say about each subject of a job."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.formats.arrays import read_matrix
from soslasso.formats.matlab import as_identifier, by_subject, read_variable
from soslasso.formats.permutations import read_permutations, restrict_orders
from soslasso.wisc.locating import subject_id
from soslasso.wisc.parameters import Job

_ROWS, _COLUMNS = "1", "2"


@dataclass(frozen=True)
class FilteredSubject:
    """One subject. `X` is filtered and in column order; the rest covers the unfiltered rows and columns."""

    id: str
    file: str
    record: dict[str, Any]  # its element of the metadata
    X: np.ndarray
    rows: np.ndarray  # those that the filters keep, less the final holdout
    columns: np.ndarray
    positive: np.ndarray
    folds: np.ndarray
    coords: dict[str, Any]  # orientation, and whichever of xyz, ind and ijk there are


def labelled(record: dict[str, Any], field: str, key: str = "label") -> list[tuple[str, dict[str, Any]]]:
    """The elements of one of a subject's struct arrays, each with its name."""
    entries = record.get(field)
    return [(as_identifier(entry.get(key)) or "", entry) for entry in entries] if isinstance(entries, list) else []


def _named(record: dict[str, Any], field: str, name: str, key: str = "label") -> list[dict[str, Any]]:
    entries = labelled(record, field, key)
    if matches := [entry for label, entry in entries if label == name]:
        return matches
    choices = ", ".join(repr(label) for label, _ in entries) or "none"
    raise ValueError(f"{field} has no {key} {name!r}; it has {choices}")


def _table(value: Any, length: int, what: str, axis: str) -> np.ndarray:
    """Numbers with one row for each row or column of the data. A vector may lie either way."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or value.ndim != 2:
        raise ValueError(f"{what} must be a vector or matrix of numbers")
    if len(value) == 1 and length > 1:
        value = value.T
    if len(value) != length or value.size == 0:
        raise ValueError(f"{what} is {value.shape[0]} x {value.shape[1]}, but the data have {length} {axis}")
    return value


def _vector(value: Any, length: int, what: str, axis: str = "rows") -> np.ndarray:
    table = _table(value, length, what, axis)
    if table.shape[1] != 1:
        raise ValueError(f"{what} must be a vector, but has {table.shape[1]} columns")
    return table[:, 0]


def _filters(job: Job, record: dict[str, Any], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    keep = {_ROWS: np.ones(shape[0], bool), _COLUMNS: np.ones(shape[1], bool)}
    for alternatives in filter(None, job.filters):
        passing: dict[str, list[np.ndarray]] = {}
        for name in alternatives:
            entries = _named(record, "filters", name)
            dimension = as_identifier(entries[0].get("dimension"))
            if len(entries) > 1 or dimension not in keep:
                raise ValueError(f"filter {name!r} must appear once, with dimension 1 or 2")
            axis = "rows" if dimension == _ROWS else "columns"
            values = _vector(entries[0].get("filter"), len(keep[dimension]), f"filter {name!r}", axis)
            if not np.isin(values, (0, 1)).all():
                raise ValueError(f"filter {name!r} must be true or false throughout")
            passing.setdefault(dimension, []).append(values == 1)
        if len(passing) > 1:
            raise ValueError(f"the alternatives {alternatives} mix a filter of rows with one of columns")
        for dimension, masks in passing.items():
            keep[dimension] &= np.any(masks, axis=0)
    return keep[_ROWS], keep[_COLUMNS]


def _positive(job: Job, record: dict[str, Any], rows: np.ndarray) -> np.ndarray:
    what = f"target {job.target_label!r}"
    entries = _named(record, "targets", job.target_label)
    kinds = [as_identifier(entry.get("type")) or job.target_type for entry in entries]
    entries = [entry for entry, kind in zip(entries, kinds, strict=True) if kind.lower() == job.target_type]
    if not entries:
        raise ValueError(f"{what} is of type {kinds[0]!r}, and only categories can be fitted")
    if len(entries) > 1:
        source = [job.sim_source, job.sim_metric]
        entries = [
            e for e in entries if [as_identifier(e.get(k)) or "" for k in ("sim_source", "sim_metric")] == source
        ]
    if len(entries) != 1:
        raise ValueError(f"{what} appears more than once")
    target = _vector(entries[0].get("target"), len(rows), what)
    if (unknown := rows & ~np.isfinite(target)).any():
        raise ValueError(f"{what} is not finite in row {unknown.argmax() + 1}")
    if len(np.unique(target[rows] > 0)) < 2:
        raise ValueError(f"{what} has one class in the rows that are kept (values above 0 are positive)")
    if len(np.unique(target[rows])) > 2:
        warnings.warn(f"The {what} has over two values. All those above 0 are one class.", stacklevel=2)
    return target > 0


def _folds(job: Job, record: dict[str, Any], rows: np.ndarray) -> np.ndarray:
    schemes = _table(record.get("cvind"), len(rows), "cvind", "rows")
    if job.cvscheme > schemes.shape[1]:
        raise ValueError(f"cvscheme is {job.cvscheme}, but cvind has {schemes.shape[1]} columns")
    folds = schemes[:, job.cvscheme - 1].astype(float)
    whole = (folds >= 0) & (folds < 2**31) & (folds == np.floor(folds))
    if (wrong := rows & ~whole).any():
        raise ValueError(f"cvind holds {folds[wrong][0]} in row {wrong.argmax() + 1}, which is no fold number")
    return np.where(whole, folds, 0).astype(int)


def _coords(job: Job, record: dict[str, Any], columns: np.ndarray) -> dict[str, Any]:
    needed = job.uses_coordinates
    choices = labelled(record, "coords", "orientation")
    if not needed and (not choices or (job.orientation is None and len(choices) > 1)):
        return {"orientation": ""}
    if job.orientation is None and len(choices) != 1:
        raise ValueError(f"the job must name an orientation, among {[name for name, _ in choices]}")
    orientation = job.orientation or choices[0][0]
    entry = _named(record, "coords", orientation, "orientation")[0]
    coords: dict[str, Any] = {}
    for key in ("ind", "ijk", "xyz"):
        is_given = isinstance(entry.get(key), np.ndarray) and entry[key].size > 0
        if is_given or (needed and key == "xyz"):
            coords[key] = _table(entry.get(key), len(columns), f"coords.{key}", "columns")
    if needed and (unknown := columns & ~np.isfinite(coords["xyz"]).all(axis=1)).any():
        raise ValueError(f"coords.xyz is not finite in row {unknown.argmax() + 1}")
    return {"orientation": orientation} | coords


def _subject(job: Job, name: str, file: str, record: dict[str, Any]) -> FilteredSubject:
    X = read_matrix(file, job.data_varname)
    try:
        rows, columns = _filters(job, record, X.shape)
        folds = _folds(job, record, rows)
        rows &= folds != job.finalholdout  # also when that is 0
        if not (rows.any() and columns.any()):
            raise ValueError("the filters and finalholdout leave no " + ("columns" if rows.any() else "rows"))
        positive, coords = _positive(job, record, rows), _coords(job, record, columns)
    except ValueError as error:
        raise ValueError(f"{job.metadata}, subject {name} ({file}): {error}.") from None
    X = X.T[np.ix_(columns, rows)].T  # one copy, in column order
    if X.dtype != np.float32:
        X = X.astype(np.float64, copy=False)
    if not np.isfinite(X).all():
        row, column = np.unravel_index(np.isfinite(X).argmin(), X.shape)
        raise ValueError(
            f"{file} has NaN or infinity in row {np.flatnonzero(rows)[row] + 1}, column "
            f"{np.flatnonzero(columns)[column] + 1}, which no filter of the job removes."
        )
    return FilteredSubject(name, file, record, X, rows, columns, positive, folds, coords)


def load_subjects(job: Job) -> list[FilteredSubject]:
    """Read the job's data, in its order, and match each file to the metadata by the id in its name."""
    metadata = read_variable(job.metadata, job.metadata_varname)
    records = by_subject(metadata, f"{job.metadata}: {job.metadata_varname or 'metadata'}")
    files: dict[str, str] = {}
    for file in job.data:
        name = subject_id(file, job.subject_id_fmt)
        if name not in records:
            raise ValueError(f"{job.metadata} has no subject {name} (for {file}), only {', '.join(records)}.")
        if name in files:
            raise ValueError(f"{files[name]} and {file} are both subject {name}, going by subject_id_fmt.")
        files[name] = file
    subjects = [_subject(job, name, file, records[name]) for name, file in files.items()]
    check_holdouts(job, subjects)
    return subjects


def check_holdouts(job: Job, subjects: list[FilteredSubject]) -> None:
    """Refuse a fold number that no subject has."""
    known = {0}.union(*(subject.folds.tolist() for subject in subjects))
    for key, folds in (("cvholdout", job.cvholdout), ("finalholdout", [job.finalholdout])):
        if absent := [fold for fold in folds if fold not in known]:
            raise ValueError(f"{key} is {absent[0]}, but no subject has that fold in cvscheme {job.cvscheme}.")


def targets_by_seed(job: Job, subjects: list[FilteredSubject]) -> dict[int, list[np.ndarray]]:
    """For each `RandomSeed`, each subject's targets in the kept rows. Seed 0 leaves them in place."""
    true = [subject.positive[subject.rows] for subject in subjects]
    targets: dict[int, list[np.ndarray]] = {seed: [] if seed else true for seed in job.seeds}
    seeds = [seed for seed in job.seeds if seed]
    if not seeds or job.permutationindex is None:
        return targets
    orders = read_permutations(job.permutationindex, job.perm_varname)
    for subject, y in zip(subjects, true, strict=True):
        try:
            count = len(orders.get(subject.id, ()))
            if max(seeds) > count:
                raise ValueError(f"RandomSeed asks for permutation {max(seeds)}, but there are {count}")
            chosen = restrict_orders(orders[subject.id][np.subtract(seeds, 1)], subject.rows)
        except ValueError as error:
            raise ValueError(f"{job.permutationindex}, subject {subject.id}: {error}.") from None
        for seed, order in zip(seeds, chosen, strict=True):
            targets[seed].append(y[order])
    return targets
