"""From columns to features: numbers as they are, and labels as indicators."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.formats.labels import label_key, listing
from soslasso.formats.tables import Table

MAX_ENTRIES = 500_000_000


@dataclass(frozen=True)
class Column:
    """A column that a model reads.

    Attributes
    ----------
    name : str
    levels : tuple of str or None
        The labels of a text column, each of which becomes a feature of zeros and ones.
    reference : bool
        Whether the first label has no feature, so that the others are measured from it.
    date : bool
        Whether it holds dates, which become days since 1970.
    """

    name: str
    levels: tuple[str, ...] | None = None
    reference: bool = False
    date: bool = False

    @property
    def features(self) -> list[str]:
        """The names of this column's features."""
        if self.levels is None:
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels[self.reference :]]


def feature_names(columns: Sequence[Column]) -> list[str]:
    return [feature for column in columns for feature in column.features]


def column_of_feature(columns: Sequence[Column]) -> np.ndarray:
    return np.repeat(np.arange(len(columns)), np.array([len(column.features) for column in columns], int))


def level_codes(table: Table, name: str, levels: Sequence[str]) -> np.ndarray:
    """Each row's position among `levels`, or -1 where its label is missing."""
    known = {label_key(level): code for code, level in enumerate(levels)}
    known |= {level: code for code, level in enumerate(levels)}
    found = table.factor(name)
    codes = np.array([*(known.get(label, known.get(label_key(label), -2)) for label in found.levels), -1])[found.codes]
    table.refuse(codes == -2, [name], "the model has not seen the label", f"It knows {listing(levels)}.")
    return codes


def encode(table: Table, columns: Sequence[Column], remedy: str = "") -> np.ndarray:
    """The rows x features matrix, with NaN for missing values. `remedy` is the advice for a word among numbers."""
    if not columns:
        return np.empty((len(table), 0))
    edges = np.cumsum([0, *(len(column.features) for column in columns)])
    if len(table) * edges[-1] > MAX_ENTRIES:
        widest = max(columns, key=lambda column: len(column.features))
        raise ValueError(
            f"{len(table):,} rows of {edges[-1]:,} features are past the limit of {MAX_ENTRIES:,} values. "
            f"Column {widest.name!r} alone makes {len(widest.features):,} features: consider --drop."
        )
    numeric = [place for place, column in enumerate(columns) if column.levels is None and not column.date]
    numbers = table.matrix([columns[place].name for place in numeric], allow_missing=True, remedy=remedy)
    if len(numeric) == len(columns):
        return numbers
    X = np.empty((len(table), edges[-1]))
    X[:, edges[numeric]] = numbers
    for start, stop, column in zip(edges, edges[1:], columns, strict=False):
        if column.date:
            X[:, start] = table.days(column.name)
        elif column.levels is not None:
            codes = level_codes(table, column.name, column.levels)
            X[:, start:stop] = codes[:, None] == np.arange(column.reference, len(column.levels))
            X[codes < 0, start:stop] = np.nan
    return X
