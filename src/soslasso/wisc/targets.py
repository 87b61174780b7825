"""What a job predicts for one subject: a class, or the coordinates of items."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from soslasso.formats.matlab import as_identifier
from soslasso.study.similarity import embed
from soslasso.wisc.metadata import as_vector, filter_masks, named
from soslasso.wisc.parameters import Job


class Target(NamedTuple):
    """For each unfiltered row, whether it is positive or its coordinates; and the row of `stored` that it shows."""

    values: np.ndarray
    items: np.ndarray
    stored: np.ndarray


def _entry(job: Job, record: dict[str, Any], what: str) -> dict[str, Any]:
    entries = named(record, "targets", job.target_label)
    kinds = [as_identifier(entry.get("type")) or job.target_type for entry in entries]
    entries = [entry for entry, kind in zip(entries, kinds, strict=True) if kind.lower() == job.target_type]
    if not entries:
        raise ValueError(f"{what} is of type {kinds[0]!r}, but the job's target_type is {job.target_type!r}")
    wanted = job.sim_source, job.sim_metric
    sources = [tuple(as_identifier(entry.get(key)) or "" for key in ("sim_source", "sim_metric")) for entry in entries]
    if len(entries) > 1 or (job.is_similarity and any(wanted)):
        entries = [entry for entry, source in zip(entries, sources, strict=True) if source == wanted]
    if not entries:
        raise ValueError(f"{what} has no sim_source and sim_metric {wanted}, only {', '.join(map(str, sources))}")
    if len(entries) > 1:
        raise ValueError(f"{what} appears more than once")
    return entries[0]


def _classes(stored: Any, rows: np.ndarray, what: str) -> Target:
    values = as_vector(stored, len(rows), what)
    if (unknown := rows & ~np.isfinite(values)).any():
        raise ValueError(f"{what} is not finite in row {unknown.argmax() + 1}")
    if len(np.unique(values[rows] > 0)) < 2:
        raise ValueError(f"{what} has one class in the rows that are kept (values above 0 are positive)")
    if len(np.unique(values[rows])) > 2:
        warnings.warn(f"The {what} has over two values. All those above 0 are one class.", stacklevel=2)
    return Target(values > 0, np.arange(len(rows)), values)


def embedding_size(job: Job) -> dict[str, Any]:
    """`tau` as a rank or a residual, or nothing if the target is used as it is stored."""
    if job.target_type != "similarity" or not job.tau:
        return {}
    return {"rank": int(job.tau)} if job.tau > 1 else {"residual": job.tau}


def _embedded(job: Job, record: dict[str, Any], matrix: np.ndarray, what: str) -> np.ndarray:
    """The items that are filtered out beforehand get NaN."""
    kept = filter_masks(job.filterstoapplybeforeembedding, record, (len(matrix), 0))[0]
    if len(matrix) == matrix.shape[1]:
        matrix = matrix[np.ix_(kept, kept)]
    try:
        found = embed(matrix, scale=job.scale_singular_vectors, **embedding_size(job)).coordinates
    except ValueError as error:
        raise ValueError(f"{what}, at tau {job.tau:g}: {error}") from None
    coordinates = np.full((len(kept), found.shape[1]), np.nan)
    coordinates[kept] = found
    return coordinates


def _items(subset: Any, n_items: int, n_rows: int, what: str) -> np.ndarray:
    """Each row's item. Repeated presentations follow one another in whole blocks."""
    items = np.arange(n_items)
    if isinstance(subset, np.ndarray) and subset.size:
        is_mask = subset.dtype == bool and subset.size == n_items
        if not is_mask and (subset.dtype.kind not in "iuf" or not np.isin(subset, items + 1).all()):
            raise ValueError(f"the embedding_subset of {what} must pick from items 1 to {n_items}")
        items = items[subset.ravel()] if is_mask else subset.ravel().astype(int) - 1
    if not len(items) or n_rows % len(items):
        raise ValueError(f"{what} has {len(items)} items, which do not divide the data's {n_rows} rows")
    return np.tile(items, n_rows // len(items))


def read_target(job: Job, record: dict[str, Any], rows: np.ndarray) -> Target:
    """The job's target in one subject's metadata, which must be known in the `rows` that are kept."""
    what = f"target {job.target_label!r}"
    entry = _entry(job, record, what)
    stored = entry.get("target")
    if not job.is_similarity:
        return _classes(stored, rows, what)
    if not isinstance(stored, np.ndarray) or stored.dtype.kind not in "biuf" or stored.ndim != 2 or not stored.size:
        raise ValueError(f"{what} must be a matrix of numbers")
    stored = (stored.T if len(stored) == 1 else stored).astype(float)
    coordinates = _embedded(job, record, stored, what) if embedding_size(job) else stored
    items = _items(entry.get("embedding_subset"), len(stored), len(rows), what)
    if (unknown := rows & ~np.isfinite(coordinates[items]).all(axis=1)).any():
        cause = "FiltersToApplyBeforeEmbedding removes" if embedding_size(job) else f"{what} is not finite in"
        raise ValueError(f"{cause} row {unknown.argmax() + 1}, which the job's filters keep")
    return Target(coordinates[items], items, stored)
