"""Values that are probably not what they seem, and are pointed out."""

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from soslasso.formats.far_values import FEW_VALUES, far_value
from soslasso.formats.labels import listing
from soslasso.formats.tables import Table
from soslasso.tabular.columns import Column

# A spreadsheet that loses a date's format leaves its count of days since 1900. Others write 20240131.
_DATE_RANGES = ((36_526, 51_136), (19_000_101, 21_000_101))
# Of a column's range. With no gap as wide, it needs no closer look. The first is for a repeated value at its end.
_WIDE_GAPS = 0.1, 0.25
_COLUMNS_SHOWN = 3
_MANY_COLUMNS = 10  # with far values, which are then the nature of the data, as with genes' long tails


def _warn_of_far_values(table: Table, names: list[str], values: np.ndarray) -> None:
    gaps = np.nan_to_num(np.diff(np.sort(values, axis=0), axis=0))
    widest, span = gaps.max(axis=0), gaps.sum(axis=0)
    evenly_spaced = np.isclose(widest * np.count_nonzero(gaps, axis=0), span, atol=0)
    n_at_ends = np.count_nonzero((values == np.fmin.reduce(values)) | (values == np.fmax.reduce(values)), axis=0)
    wide = np.flatnonzero((widest > np.where(n_at_ends > 2, *_WIDE_GAPS) * span) & ~evenly_spaced)
    found = [(names[at], far, values[:, at] == far) for at in wide if (far := far_value(values[:, at])) is not None]
    if len(found) > _MANY_COLUMNS:
        cells = Counter(far for _, far, rows in found for _ in rows.nonzero()[0])
        found = [(name, far, rows) for name, far, rows in found if cells[far] >= FEW_VALUES]
    found.sort(key=lambda entry: -entry[2].sum())
    places = [
        f"{far:.15g} at {table.locate(rows.argmax(), name)}"
        + f" (and in {rows.sum() - 1:,} more)" * int(rows.sum() > 1)
        for name, far, rows in found[:_COLUMNS_SHOWN]
    ]
    if len(found) > len(places):
        places.append(f"others in {listing([name for name, _, _ in found[len(places) :]])}")
    if places:
        advice = "Correct any slip, and give --na for a number that stands for a missing value."
        warnings.warn(f"Far from the rest of their columns, but used: {'; '.join(places)}. {advice}", stacklevel=2)


def _warn_of_day_counts(names: list[str], values: np.ndarray) -> None:
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    likely = np.flatnonzero(np.any([(lowest >= start) & (highest < end) for start, end in _DATE_RANGES], axis=0))
    if dates := [names[place] for place in likely if not (values[:, place] % 1 > 0).any()]:
        warnings.warn(f"Used as numbers, though they may be a spreadsheet's dates: {listing(dates)}.", stacklevel=2)


def warn_of_slips(table: Table, columns: Sequence[Column], numeric_target: str | None) -> None:
    lone = []
    for factor in (table.factor(column.name) for column in columns if column.levels):
        lone += [f"{factor.name}={label}" for label in compress(factor.levels, np.bincount(factor.codes + 1)[1:] == 1)]
    if lone:
        warnings.warn(f"These labels are in one row only, and may be slips: {listing(lone)}.", stacklevel=2)
    names = [column.name for column in columns if not column.levels and not column.date]
    _warn_of_day_counts(names, values := table.values(names))
    _warn_of_far_values(table, names, values)
    if numeric_target:
        _warn_of_far_values(table, [numeric_target], table.values([numeric_target]))
