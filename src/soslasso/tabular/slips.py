"""Values that are probably not what they seem, and are pointed out."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from soslasso.formats.labels import listing
from soslasso.tabular.columns import Column
from soslasso.tabular.source import Source

# A spreadsheet that loses a date's format leaves its count of days since 1900. Others write 20240131.
_DATE_RANGES = ((36_526, 51_136), (19_000_101, 21_000_101))
_MISSING_CODE = re.compile(r"-?9+[789]|-?9+\.9+")
# The gap that sets a value apart, in widths of the middle 80% of the column's other values.
_CODE_GAP, _FAR_GAP, _HUGE_GAP = 0.3, 3, 15
_TAIL_RATIO = 3  # a long tail has wide gaps too, but its values are within this factor of each other
_FEW_VALUES = 6  # doses such as 1, 10, 100 and 1000 are far apart by design
_MOST_FAR_VALUES = 3
_WIDE_GAP = 0.1  # of a column's range: with none as wide, the column needs no closer look
_COLUMNS_SHOWN = 3


def _is_far(value: float, count: int, rest: np.ndarray) -> bool:
    """Whether a value lies far from the `rest`, which are distinct and in order."""
    nearest = rest[0] if value < rest[0] else rest[-1]
    tail = len(rest) // 10
    gap = abs(value - nearest) / (rest[-1 - tail] - rest[tail])
    if _MISSING_CODE.fullmatch(f"{value:.15g}") or (value < 0 and value % 1 == 0 and rest[0] >= 0):
        return gap > (_CODE_GAP if count > 1 else _FAR_GAP) and abs(value - nearest) > 1
    in_long_tail = count == 1 and nearest != 0 and 1 / _TAIL_RATIO < value / nearest < _TAIL_RATIO
    return gap > (_HUGE_GAP if in_long_tail or len(rest) < _FEW_VALUES else _FAR_GAP)


def _far_value(column: np.ndarray) -> float | None:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    for depth in range(min(_MOST_FAR_VALUES, (len(values) - 1) // 2)):
        if _is_far(values[depth], counts[depth], values[depth + 1 :]):
            return values[0]
        if _is_far(values[-1 - depth], counts[-1 - depth], values[: -1 - depth]):
            return values[-1]
    return None


def _warn_of_far_values(source: Source, names: list[str], values: np.ndarray) -> None:
    gaps = np.nan_to_num(np.diff(np.sort(values, axis=0), axis=0))
    n_values = np.count_nonzero(gaps, axis=0) + 1
    evenly_spaced = np.isclose(gaps.max(axis=0) * (n_values - 1), gaps.sum(axis=0), atol=0)
    wide = np.flatnonzero((gaps.max(axis=0) > _WIDE_GAP * gaps.sum(axis=0)) & ~evenly_spaced)
    found = [(place, far) for place in wide if (far := _far_value(values[:, place])) is not None]
    found.sort(key=lambda pair: -np.count_nonzero(values[:, pair[0]] == pair[1]))
    places = []
    for place, far in found[:_COLUMNS_SHOWN]:
        rows = source.owner(names[place]).row_numbers[values[:, place] == far]
        where = f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows, from row {rows[0]}"
        places.append(f"{far:.15g} in {names[place]!r} ({where})")
    if len(found) > len(places):
        places.append(f"others in {listing([names[place] for place, _ in found[len(places) :]])}")
    if places:
        advice = "Correct any slip, and give --na for a number that stands for a missing value."
        warnings.warn(f"Far from the rest of their columns, but used: {'; '.join(places)}. {advice}", stacklevel=2)


def _warn_of_day_counts(names: list[str], values: np.ndarray) -> None:
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    likely = np.flatnonzero(np.any([(lowest >= start) & (highest < end) for start, end in _DATE_RANGES], axis=0))
    if dates := [names[place] for place in likely if not (values[:, place] % 1 > 0).any()]:
        warnings.warn(f"Used as numbers, though they may be a spreadsheet's dates: {listing(dates)}.", stacklevel=2)


def _warn_of_lone_labels(source: Source, columns: Sequence[Column]) -> None:
    lone = []
    for column in filter(lambda column: column.levels, columns):
        labels, counts = np.unique(source.owner(column.name).labels(column.name, True), return_counts=True)
        lone += [f"{column.name}={label}" for label in labels[counts == 1] if label]
    if lone:
        warnings.warn(f"These labels are in one row only, and may be slips: {listing(lone)}.", stacklevel=2)


def warn_of_slips(source: Source, columns: Sequence[Column], numeric_target: str | None) -> None:
    _warn_of_lone_labels(source, columns)
    names = [column.name for column in columns if not column.levels and not column.date]
    for table, places in source.by_owner(names):
        own = [names[place] for place in places]
        _warn_of_day_counts(own, values := table.values(own))
        _warn_of_far_values(source, own, values)
    if numeric_target:
        _warn_of_far_values(source, [numeric_target], source.owner(numeric_target).values([numeric_target]))
