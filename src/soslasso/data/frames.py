"""Data frames as matrices: numbers as they are, and categorical columns as 0/1 features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.runtime.arrays import Ints, spell

# A frame's matrix is sparse if its factors make it this many times wider, unless it is small anyway.
_SPARSE_WIDENING = 4
_SMALL_MATRIX = 2**20  # entries
_LEVELS_SHOWN = 8
_CATEGORICAL_TYPES = {"CategoricalDtype", "Categorical", "Enum"}  # pandas', and polars' two


def frame_columns(frame: Any) -> list[str]:
    columns = frame.columns
    return list(map(str, columns.tolist() if hasattr(columns, "tolist") else columns))


def frame_values(frame: Any, name: str) -> Any:
    """A frame of numbers as an array, or as a sparse matrix if all its columns are sparse."""
    if not hasattr(frame, "iloc"):
        return np.asarray(frame)
    dtypes = set(frame.dtypes.tolist())
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in dtypes):
        # Left to choose, pandas makes Python objects of every value if one column is bool.
        return frame.to_numpy(np.result_type(*dtypes))
    values = np.empty(frame.shape, order="F")
    plain = np.array([isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes], bool)
    values[:, plain] = frame.iloc[:, plain].to_numpy(float)
    for at in np.flatnonzero(~plain):
        values[:, at] = _numbers(frame.iloc[:, at], name)
    return values


def _numbers(column: Any, name: str) -> np.ndarray:
    problem = f"{name} has a column, {column.name!r}, that is not numeric"
    if column.dtype.kind in "cmM":
        raise ValueError(f"{problem}: convert dates, durations and complex numbers to real numbers first.")
    try:
        return column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{problem}: {error}. To fit it as a factor, use astype('category').") from None


def _as_pandas(frame: Any) -> Any:
    return frame if hasattr(frame, "iloc") else frame.to_pandas()


def _plain_labels(labels: Any) -> list[Any]:
    """Labels that can be saved. Others, such as intervals and dates, are known by their text."""
    return [label if isinstance(label, str | int | float) else str(label) for label in labels.tolist()]


@dataclass(frozen=True)
class Factor:
    """A categorical column. Each of its `levels` is a 0/1 feature, except the first if that is the `reference`."""

    levels: list[Any]
    reference: bool

    @property
    def coded_levels(self) -> list[Any]:
        return self.levels[self.reference :]

    def indicators(self, column: Any, name: str) -> sparse.csc_array:
        """A pandas column's features. Its values are matched to the levels by label, whatever its type."""
        codes, labels = column.factorize()
        if (codes < 0).any():
            raise ValueError(f"{name} has a missing level in column {column.name!r}, at row {codes.argmin()}.")
        labels, places = _plain_labels(labels), {level: at for at, level in enumerate(self.levels)}
        found = np.array([places.get(label, -1) for label in labels], np.int64)[codes]
        if (found < 0).any():
            row = found.argmin()
            known = ", ".join(map(repr, self.levels[:_LEVELS_SHOWN])) + ", ..." * (len(self.levels) > _LEVELS_SHOWN)
            raise ValueError(
                f"{name} has the level {labels[codes[row]]!r} in column {column.name!r}, at row {row}, "
                f"which the fit did not see. It saw {known}."
            )
        count = len(found)
        every = sparse.csr_array((np.ones(count), found, np.arange(count + 1)), shape=(count, len(self.levels)))
        return every.tocsc()[:, int(self.reference) :]


@dataclass(frozen=True)
class Coding:
    """How the `columns` of a frame become features. `factors` has the categorical ones, by position."""

    columns: list[str]
    factors: dict[int, Factor]

    @classmethod
    def learn(cls, frame: Any, *, penalised: bool = True, intercept: bool = True) -> "Coding | None":
        """From the levels that occur in a frame, or None if it has no categorical column.

        A penalty should treat levels alike, so in a `penalised` fit only a factor of two has a reference level.
        With no `intercept` the first factor has none, as in R, since its levels must then supply the constant.
        """
        types = list(map(type, getattr(frame, "dtypes", ())))
        categorical = {kind for kind in set(types) if kind.__name__ in _CATEGORICAL_TYPES}
        if not categorical:
            return None
        frame = _as_pandas(frame)
        factors: dict[int, Factor] = {}
        for at in (at for at, kind in enumerate(types) if kind in categorical):
            levels = _plain_labels(frame.iloc[:, at].cat.remove_unused_categories().cat.categories)
            has_constant = intercept or bool(factors)
            factors[at] = Factor(levels, has_constant and (len(levels) == 2 or (len(levels) > 2 and not penalised)))
        return cls(frame_columns(frame), factors)

    @property
    def feature_names(self) -> list[str]:
        """A numeric column's own name, or `column=level`."""
        names = [[column] for column in self.columns]
        for at, factor in self.factors.items():
            names[at] = [f"{self.columns[at]}={level}" for level in factor.coded_levels]
        return [name for own in names for name in own]

    @property
    def column_of_feature(self) -> Ints:
        widths = np.ones(len(self.columns), np.int64)
        widths[list(self.factors)] = [len(factor.coded_levels) for factor in self.factors.values()]
        return np.arange(len(widths)).repeat(widths)

    def matrix(self, frame: Any, name: str) -> Any:
        """The features of a frame that has these columns."""
        frame, owners = _as_pandas(frame), self.column_of_feature
        is_factor = np.isin(np.arange(len(self.columns)), list(self.factors))
        numbers = frame_values(frame.iloc[:, ~is_factor], name)
        if not sparse.issparse(numbers) and not np.isfinite(numbers).all():  # later, columns have other numbers
            row, at = np.argwhere(~np.isfinite(numbers))[0]
            column = self.columns[np.flatnonzero(~is_factor)[at]]
            raise ValueError(f"{name} contains {spell(numbers[row, at])} at row {row}, column {column!r}.")
        indicators = sparse.hstack([own.indicators(frame.iloc[:, at], name) for at, own in self.factors.items()], "csc")
        is_level = is_factor[owners]
        is_mostly_zero = len(frame) * len(owners) > max(_SPARSE_WIDENING * frame.size, _SMALL_MATRIX)
        if is_mostly_zero or sparse.issparse(numbers):
            joined = sparse.hstack([sparse.csc_array(numbers, dtype=float), indicators], "csc")
            return joined[:, np.argsort(np.argsort(is_level, kind="stable"))]
        matrix = np.empty((len(frame), len(owners)), np.result_type(numbers, float), order="F")
        matrix[:, ~is_level], matrix[:, is_level] = numbers, indicators.toarray()
        return matrix
