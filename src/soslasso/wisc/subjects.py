"""What the metadata say about each subject of a job."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.formats.arrays import read_matrix
from soslasso.formats.matlab import by_subject, read_variable
from soslasso.formats.permutations import read_permutations, restrict_orders
from soslasso.wisc.locating import subject_id
from soslasso.wisc.metadata import as_table, filter_masks, labelled, named
from soslasso.wisc.parameters import Job
from soslasso.wisc.targets import Target, read_target


@dataclass(frozen=True)
class FilteredSubject:
    """One subject. `X` is filtered and in column order; the rest covers the unfiltered rows and columns."""

    id: str
    file: str
    record: dict[str, Any]  # its element of the metadata
    X: np.ndarray
    rows: np.ndarray  # those that the filters keep, less the final holdout
    columns: np.ndarray
    target: Target
    folds: np.ndarray
    coords: dict[str, Any]  # orientation, and whichever of xyz, ind and ijk there are
    all_coords: list[dict[str, Any]]  # those that the results record


def _folds(job: Job, record: dict[str, Any], rows: np.ndarray) -> np.ndarray:
    schemes = as_table(record.get("cvind"), len(rows), "cvind", "rows")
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
    return _oriented(record, job.orientation or choices[0][0], columns, needed)


def _oriented(record: dict[str, Any], orientation: str, columns: np.ndarray, needed: bool = False) -> dict[str, Any]:
    entry = named(record, "coords", orientation, "orientation")[0]
    coords: dict[str, Any] = {}
    for key in ("ind", "ijk", "xyz"):
        is_given = isinstance(entry.get(key), np.ndarray) and entry[key].size > 0
        if is_given or (needed and key == "xyz"):
            coords[key] = as_table(entry.get(key), len(columns), f"coords.{key}", "columns")
    if needed and (unknown := columns & ~np.isfinite(coords["xyz"]).all(axis=1)).any():
        raise ValueError(f"coords.xyz is not finite in row {unknown.argmax() + 1}")
    return {"orientation": orientation} | coords


def _subject(job: Job, name: str, file: str, record: dict[str, Any]) -> FilteredSubject:
    X = read_matrix(file, job.data_varname)
    try:
        rows, columns = filter_masks(job.filters, record, X.shape)
        folds = _folds(job, record, rows)
        rows &= folds != job.finalholdout  # also when that is 0
        if not (rows.any() and columns.any()):
            raise ValueError("the filters and finalholdout leave no " + ("columns" if rows.any() else "rows"))
        target, coords = read_target(job, record, rows), _coords(job, record, columns)
        orientations = labelled(record, "coords", "orientation") if job.is_similarity else []
        all_coords = [_oriented(record, orientation, columns) for orientation, _ in orientations] or [coords]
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
    return FilteredSubject(name, file, record, X, rows, columns, target, folds, coords, all_coords)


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
    true = [subject.target.values[subject.rows] for subject in subjects]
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
