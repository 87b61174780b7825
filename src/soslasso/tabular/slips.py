"""Values that are probably not what they seem, and are pointed out."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.tables import Table
from soslasso.tabular.columns import Column

# A spreadsheet that loses a date's format leaves its count of days since 1900. Others write 20240131.
_DATE_RANGES = ((36_526, 51_136), (19_000_101, 21_000_101))
_MISSING_CODE = re.compile(r"-?9+[789]|-?9+\.9+")
# The gap that sets a value apart, in widths of the middle 80% of the column's other values.
_CODE_GAP, _REPEATED_GAP, _FAR_GAP, _HUGE_GAP = 0.3, 1, 3, 15
_TAIL_RATIO = 3  # a long tail has wide gaps too, but its values are within this factor of each other
_FEW_VALUES = 6  # doses such as 1, 10, 100 and 1000 are far apart by design
_MOST_FAR_VALUES = 3
# Of a column's range. With no gap as wide, it needs no closer look. The first is for a repeated value at its end.
_WIDE_GAPS = 0.1, 0.25
_COLUMNS_SHOWN = 3
_MANY_COLUMNS = 10  # with far values, which are then the nature of the data, as with genes' long tails


def _is_far(value: float, count: int, rest: np.ndarray) -> bool:
    """Whether a value lies far from the `rest`, which are distinct and in order."""
    nearest = rest[0] if value < rest[0] else rest[-1]
    tail = len(rest) // 10
    gap = abs(value - nearest) / (rest[-1 - tail] - rest[tail])
    if _MISSING_CODE.fullmatch(f"{value:.15g}") or (value < 0 and value % 1 == 0 and rest[0] >= 0):
        return gap > (_CODE_GAP if count > 1 else _FAR_GAP) and abs(value - nearest) > 1
    in_long_tail = count == 1 and nearest != 0 and 1 / _TAIL_RATIO < value / nearest < _TAIL_RATIO
    if in_long_tail or len(rest) < _FEW_VALUES:
        return gap > _HUGE_GAP
    return gap > (_REPEATED_GAP if count >= _FEW_VALUES else _FAR_GAP)


def _far_value(column: np.ndarray) -> float | None:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    for depth in range(min(_MOST_FAR_VALUES, (len(values) - 1) // 2)):
        if _is_far(values[depth], counts[depth], values[depth + 1 :]):
            return values[0]
        if _is_far(values[-1 - depth], counts[-1 - depth], values[: -1 - depth]):
            return values[-1]
    return None


def _warn_of_far_values(table: Table, names: list[str], values: np.ndarray) -> None:
    gaps = np.nan_to_num(np.diff(np.sort(values, axis=0), axis=0))
    widest, span = gaps.max(axis=0), gaps.sum(axis=0)
    evenly_spaced = np.isclose(widest * np.count_nonzero(gaps, axis=0), span, atol=0)
    n_at_ends = np.count_nonzero((values == np.fmin.reduce(values)) | (values == np.fmax.reduce(values)), axis=0)
    wide = np.flatnonzero((widest > np.where(n_at_ends > 2, *_WIDE_GAPS) * span) & ~evenly_spaced)
    found = [(names[at], far, values[:, at] == far) for at in wide if (far := _far_value(values[:, at])) is not None]
    if len(found) > _MANY_COLUMNS:
        cells = Counter(far for _, far, rows in found for _ in rows.nonzero()[0])
        found = [(name, far, rows) for name, far, rows in found if cells[far] >= _FEW_VALUES]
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
