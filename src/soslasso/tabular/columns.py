"""From columns to features: numbers as they are, and labels as indicators."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.formats.labels import label_key, listing
from soslasso.formats.tables import Table
from soslasso.tabular.source import Source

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
    return np.repeat(np.arange(len(columns)), [len(column.features) for column in columns])


def find_level(levels: Sequence[str], wanted: str, option: str, column: str) -> str:
    """The label that an option means."""
    found = [level for level in levels if level == wanted]
    found = found or [level for level in levels if label_key(level) == label_key(wanted)]
    if len(found) != 1:
        raise ValueError(f"{option} names {wanted!r}, but the labels of {column!r} are {listing(levels)}.")
    return found[0]


def level_codes(table: Table, name: str, levels: Sequence[str]) -> np.ndarray:
    """Each row's position among `levels`, or -1 where its label is missing."""
    known = {label_key(level): code for code, level in enumerate(levels)}
    known |= {level: code for code, level in enumerate(levels)} | {"": -1}
    found, inverse = np.unique(table.labels(name, allow_missing=True), return_inverse=True)
    codes = np.array([known.get(label, known.get(label_key(label), -2)) for label in found.tolist()])[inverse]
    if (new := codes == -2).any():
        raise ValueError(
            f"{table.source}: the model has not seen the label at {table.locate(new[:, None], [name])}. "
            f"It knows {listing(levels)}."
        )
    return codes


def encode(source: Source, columns: Sequence[Column]) -> np.ndarray:
    """The rows x features matrix, with NaN for missing values."""
    edges = np.cumsum([0, *(len(column.features) for column in columns)])
    if len(source) * edges[-1] > MAX_ENTRIES:
        widest = max(columns, key=lambda column: len(column.features))
        raise ValueError(
            f"{len(source):,} rows of {edges[-1]:,} features are past the limit of {MAX_ENTRIES:,} values. "
            f"Column {widest.name!r} alone makes {len(widest.features):,} features: consider --drop."
        )
    X = np.empty((len(source), edges[-1]))
    numeric = [place for place, column in enumerate(columns) if column.levels is None and not column.date]
    names = [columns[place].name for place in numeric]
    for table, places in source.by_owner(names):
        values = table.matrix([names[place] for place in places], allow_missing=True)
        if values.shape == X.shape:
            return values
        X[:, edges[numeric][places]] = values
    for start, stop, column in zip(edges, edges[1:], columns, strict=False):
        if column.date:
            X[:, start] = source.owner(column.name).days(column.name)
        elif column.levels is not None:
            codes = level_codes(source.owner(column.name), column.name, column.levels)
            X[:, start:stop] = codes[:, None] == np.arange(column.reference, len(column.levels))
            X[codes < 0, start:stop] = np.nan
    return X
