"""From whatever the caller passed as X, weights or offsets to what the solvers can read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data.dense import DenseStorage
from soslasso.data.frames import Coding, frame_columns, frame_values
from soslasso.data.sparse import SparseStorage
from soslasso.data.storage import Storage
from soslasso.runtime.arrays import Floats, check_rows, finite_floats

_READ_IN_PLACE = tuple(np.dtype(kind) for kind in ("f8", "f4", "i1", "u1", "i2", "i4", "i8"))


def is_task_list(X: Any) -> bool:
    """Whether X means several tasks: a list of 2-D items. A list of 1-D items is rows."""
    if not isinstance(X, list | tuple) or not X:
        return False
    first = X[0]
    if isinstance(first, list | tuple):
        return len(first) > 0 and np.ndim(first[0]) == 1
    return len(getattr(first, "shape", ())) == 2


def column_names(X: Any) -> list[str] | None:
    """A data frame's column names."""
    if isinstance(X, Storage):
        return X.feature_names
    return frame_columns(X) if hasattr(X, "columns") else None


def as_matrix(X: Any, name: str = "X", least_rows: int = 1) -> Any:
    """X as a 2-D real array or sparse matrix, copied only where its type cannot be read in place."""
    if isinstance(X, Storage):
        return X.take()
    if hasattr(X, "columns"):
        X = frame_values(X, name)
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked entries; fill or drop them first.")
    try:
        X = X if sparse.issparse(X) else np.asarray(X)
        if X.dtype not in _READ_IN_PLACE and X.dtype.kind not in "cmM":
            X = X.astype({"b1": np.uint8, "f2": np.float32, "f4": np.float32}.get(X.dtype.str[1:], float))
    except ValueError as error:
        raise ValueError(f"{name} must be a table of numbers: {error}") from None
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if X.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations; convert them to numbers first.")
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D (rows x features), but its shape is {X.shape}. "
            "Reshape your data with reshape(-1, 1) for one feature or reshape(1, -1) for one row."
        )
    for count, least, what in zip(X.shape, (least_rows, 1), ("sample", "feature"), strict=True):
        if count < least:
            raise ValueError(f"{name} has 0 {what}(s) (shape={X.shape}) while a minimum of 1 is required.")
    return X


def _stored(X: Any, name: str, least_rows: int, coding: Coding | None) -> Storage:
    matrix = as_matrix(X if coding is None else coding.matrix(X, name), name, least_rows)
    storage = SparseStorage(matrix) if sparse.issparse(matrix) else DenseStorage(matrix)
    storage.feature_names = column_names(X) if coding is None else coding.feature_names
    storage.coding = coding
    return storage


def as_storage(X: Any, name: str = "X", *, penalised: bool = True, intercept: bool = True) -> Storage:
    """An array, sparse matrix or data frame behind the interface that the rest of the library reads.

    A frame's factors are learned here. The options are those of `Coding.learn`.
    """
    if isinstance(X, Storage):
        return X
    coding = Coding.learn(X, penalised=penalised, intercept=intercept) if hasattr(X, "columns") else None
    return _stored(X, name, 1, coding)


def as_fitted(
    X: Any, name: str, n_features: int, names: Sequence[str] | None, coding: Coding | None, least_rows: int = 1
) -> Storage:
    """New rows, read as the fit's were. It had these features, and they must be the same."""
    if not isinstance(X, Storage):
        if coding is not None:
            _check_frame(X, name, coding)
        X = _stored(X, name, least_rows, coding)
    if X.shape[1] != n_features:
        raise ValueError(f"{name} has {X.shape[1]} features, but the fit has {n_features}.")
    if names is not None and X.feature_names is not None:
        _check_names(X.feature_names, name, names)
    return X


def _check_frame(X: Any, name: str, coding: Coding) -> None:
    if not hasattr(X, "columns"):
        raise ValueError(f"The fit had categorical columns, so {name} must be a data frame.")
    if len(X.columns) != len(coding.columns):
        raise ValueError(f"{name} has {len(X.columns)} columns, but the fit had {len(coding.columns)}.")
    _check_names(frame_columns(X), name, coding.columns)


def _check_names(names: Sequence[str], name: str, fitted_names: Sequence[str]) -> None:
    for at, (fitted, given) in enumerate(zip(fitted_names, names, strict=True)):
        if fitted != given:
            raise ValueError(f"Column {at} of {name} is {given!r}, but in the fit it was {fitted!r}.")


def per_task(values: Any, name: str, n_tasks: int) -> list[Any]:
    """An argument that must come once for each task, or not at all."""
    if values is None:
        return [None] * n_tasks
    if not isinstance(values, list | tuple | np.ndarray) or len(values) != n_tasks:
        found = f"it has {len(values)} items" if hasattr(values, "__len__") else f"it is {values!r}"
        raise ValueError(f"X is a list of {n_tasks} tasks, so {name} must be a list of {n_tasks} too; {found}.")
    return list(values)


def read_weights(values: Any, name: str, n_rows: int) -> Floats:
    """A weight for each row."""
    if values is None:
        return np.ones(n_rows)
    weights = finite_floats(values, name, non_negative=True)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    check_rows(weights, name, n_rows)
    if not weights.any():
        raise ValueError(f"{name} is zero in every row; at least one weight must be positive.")
    return weights


def read_offset(values: Any, name: str, n_rows: int, n_outputs: int) -> Floats | None:
    """An offset, as rows x outputs."""
    if values is None:
        return None
    offset = finite_floats(values, name)
    if offset.shape not in ((), (n_rows,), (n_rows, 1), (n_rows, n_outputs)):
        shapes = f"({n_rows},)" + (f" or ({n_rows}, {n_outputs})" if n_outputs > 1 else "")
        raise ValueError(f"{name} has shape {offset.shape}, but needs {shapes}.")
    return np.broadcast_to(offset[:, None] if offset.ndim == 1 else offset, (n_rows, n_outputs))
