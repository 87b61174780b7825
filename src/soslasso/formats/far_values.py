"""A number that lies so far from the rest of its column that it may be a slip, or a code for a missing value."""

import re

import numpy as np

_MISSING_CODE = re.compile(r"-?9+[789]|-?9+\.9+")
# The gap that sets a value apart, in widths of the middle 80% of the column's other values.
_CODE_GAP, _REPEATED_GAP, _FAR_GAP, _HUGE_GAP = 0.3, 1, 3, 15
_TAIL_RATIO = 3  # a long tail has wide gaps too, but its values are within this factor of each other
FEW_VALUES = 6  # doses such as 1, 10, 100 and 1000 are far apart by design
_MOST_FAR_VALUES = 3


def _is_far(value: float, count: int, rest: np.ndarray) -> bool:
    """Whether a value lies far from the `rest`, which are distinct and in order."""
    nearest, second = rest[:2] if value < rest[0] else rest[:-3:-1]
    if count > 1 and np.isclose(value * second, nearest**2, atol=0):  # the next step of a dilution series
        return False
    tail = len(rest) // 10
    gap = abs(value - nearest) / (rest[-1 - tail] - rest[tail])
    if _MISSING_CODE.fullmatch(f"{value:.15g}") or (value < 0 and value % 1 == 0 and rest[0] >= 0):
        return gap > (_CODE_GAP if count > 1 else _FAR_GAP) and abs(value - nearest) > 1
    in_long_tail = count == 1 and nearest != 0 and 1 / _TAIL_RATIO < value / nearest < _TAIL_RATIO
    if in_long_tail or len(rest) < FEW_VALUES:
        return gap > _HUGE_GAP
    return gap > (_REPEATED_GAP if count >= FEW_VALUES else _FAR_GAP)


def far_value(column: np.ndarray) -> float | None:
    """The lowest or highest value, if up to three at that end lie apart."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    for depth in range(min(_MOST_FAR_VALUES, (len(values) - 1) // 2)):
        if _is_far(values[depth], counts[depth], values[depth + 1 :]):
            return values[0]
        if _is_far(values[-1 - depth], counts[-1 - depth], values[: -1 - depth]):
            return values[-1]
    return None
