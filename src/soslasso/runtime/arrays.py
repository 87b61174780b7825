"""Array type names, and the check that every numeric argument goes through."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
NO_IDS: Ints = np.empty(0, np.int64)


class EntryError(ValueError):
    """Some entries of the argument `name`, which `bad` marks, do not meet a `demand`."""

    name: str
    bad: Bools
    demand: str


def refuse_entry(name: str, values: NDArray[Any], bad: Bools, demand: str) -> None:
    """Raise for the first entry marked `bad`, if there is one."""
    if np.count_nonzero(bad):
        place = tuple(int(index) for index in np.argwhere(bad)[0])
        where = f" at index {place[0] if len(place) == 1 else place}" if place else ""
        error = EntryError(f"{name} contains {spell(values[place])}{where}; {demand}.")
        error.name, error.bad, error.demand = name, bad, demand
        raise error


def spell(value: float) -> str:
    """A number as error messages show it."""
    return "NaN" if np.isnan(value) else f"{value:g}".replace("inf", "infinity")


def as_floats(values: Any, name: str) -> Floats:
    """`values` in float64, which may share the caller's memory."""
    try:
        array = np.asarray(values)
        if array.dtype.kind != "c":
            return np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    raise ValueError(f"Complex data not supported: {name} must hold real numbers.")


def finite_floats(values: Any, name: str, *, non_negative: bool = False) -> Floats:
    """Like `as_floats`, but refuse NaN and infinity by place."""
    array = as_floats(values, name)
    refuse_entry(name, array, ~np.isfinite(array), "every value must be finite")
    if non_negative:
        refuse_entry(name, array, array < 0, "no value may be negative")
    return array


def check_rows(array: NDArray[Any], name: str, n_rows: int, max_ndim: int = 1) -> None:
    """Refuse an array that does not have an entry for each row of X."""
    if not 1 <= array.ndim <= max_ndim or len(array) != n_rows or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but needs one entry for each of X's {n_rows} rows.")


def number_in(value: Any, name: str, low: float, high: float = np.inf, *, ends: bool = True) -> float:
    """`value` as a finite float from `low` to `high`, which count as inside only if `ends`."""
    if isinstance(value, float | int | numbers.Real):
        number = float(value)
        if low < number < high or (ends and number in (low, high) and number != np.inf):
            return number
    opening, closing = "[" if ends else "(", "]" if ends and high < np.inf else ")"
    raise ValueError(f"{name} must be a number in {opening}{low:g}, {high:g}{closing}, not {value!r}.")


def whole_number(value: Any, name: str, most: float = np.inf, *, least: int = 1) -> int:
    """`value` as an int from `least` to `most`."""
    if not isinstance(value, int | numbers.Integral) or not least <= int(value) <= most:
        limit = f" and at most {most:,}" if most < np.inf else ""
        raise ValueError(f"{name} must be a whole number, at least {least}{limit}, not {value!r}.")
    return int(value)


def one_of(value: Any, name: str, choices: Collection[Any]) -> Any:
    """`value`, which must be among `choices`."""
    if np.ndim(value) or value not in list(choices):
        *others, last = map(repr, choices)
        raise ValueError(f"{name} must be {', '.join(others)} or {last}, not {value!r}.")
    return value


def class_margins(margins: Floats) -> Floats:
    """A column for each class, also for two, whose `margins` are one column of log odds."""
    return np.concatenate([np.zeros_like(margins), margins], axis=-1) if margins.shape[-1] == 1 else margins
