"""What each cell holds: a number, a missing value, or text.

All the cells are sorted in one pass, so a wide table costs no more than a long one.
"""

import enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Kind(enum.IntEnum):
    NUMBER = 0
    MISSING = 1
    DASH = 2  # missing among numbers, but a label among labels
    TEXT = 3
    ALMOST = 4  # a number with something attached, such as "12 kg" or "<0.5"
    AMBIGUOUS = 5  # 1,234 or 1.234, where nothing says which mark is the decimal one


_MISSING = (
    *("na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "missing", "?", "."),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
_DASHES = ("-", "--", "\u2013", "\u2014", "none", "nd", "n.d.")
_EXPONENT = r"([eE][+-]?\d+)?"
_PLAIN = rf"^[+-]?(\d+\.?\d*|\.\d+){_EXPONENT}$"
_ALMOST = r"(?i)^([<>~≤≥$€£¥(]=? ?[+-]?[\d.,]*\d\)?|[+-]?[\d.,]*\d( ?[%$€£-]| [^\d\s]\S{0,5})|[+-]?inf(inity)?)$"
_OTHER = {".": ",", ",": "."}


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def is_number(cells: pa.Array) -> np.ndarray:
    """Which cells are numbers with either decimal mark."""
    return _matches(pc.replace_substring(cells, ",", "."), _PLAIN)


def _floats(cells: pa.Array, decimal: str = ".", grouped: bool = False) -> np.ndarray:
    if grouped:
        cells = pc.replace_substring_regex(cells, f"[ '{_OTHER[decimal]}]", "")
    if decimal == ",":
        cells = pc.replace_substring(cells, ",", ".")
    return np.asarray(cells.cast(pa.float64()))


def _grouped(decimal: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}([ '{_OTHER[decimal]}]\d{{3}})+([{decimal}]\d*)?$"


def _read_marks(
    cells: pa.Array, columns: np.ndarray, decimal: str | None, semicolons: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of cells that may hold commas (NaN if not numbers), and which are ambiguous."""
    values, ambiguous = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    pointed = pc.replace_substring(cells, ",", ".")
    plain = _matches(pointed, _PLAIN)
    values[plain] = _floats(pointed.filter(plain))
    unsure = _matches(cells, r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
    has = {mark: np.asarray(pc.match_substring(cells, mark)) for mark in _OTHER}
    shows = {mark: plain & ~unsure & has[mark] for mark in _OTHER}  # cells that prove a decimal mark
    rest, groups = np.flatnonzero(~plain), {}
    for mark in _OTHER:
        found = rest[_matches(cells.take(rest), _grouped(mark))]
        values[found] = _floats(cells.take(found), mark, grouped=True)
        shows[mark][found] = has[mark][found] | has[_OTHER[mark]][found]
        groups[_OTHER[mark]] = columns[found[has[_OTHER[mark]][found]]]
    for mark, other in _OTHER.items():
        places = np.flatnonzero(unsure & has[mark])
        if decimal is not None:
            is_decimal = np.full(len(places), mark == decimal)
            is_group = ~is_decimal
        else:
            for_it, against = (np.isin(columns[places], columns[shows[m]]) for m in (mark, other))
            presumed = mark == "." and not semicolons
            is_decimal = ~against & (for_it | (shows[mark].sum() + presumed > shows[other].sum()))
            is_group = ~for_it & np.isin(columns[places], groups[mark])
        values[places[is_group]] = _floats(cells.take(places[is_group]), other, grouped=True)
        ambiguous[places[~is_decimal & ~is_group]] = True
    return values, ambiguous


def _among(cells: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    return np.asarray(pc.is_in(cells, pa.array([word.lower() for word in words], cells.type)))


def _sort_words(cells: pa.Array, missing: tuple[str, ...] | None) -> np.ndarray:
    lower, kinds = pc.utf8_lower(cells), np.full(len(cells), Kind.TEXT, np.int8)
    kinds[_matches(cells, _ALMOST)] = Kind.ALMOST
    if missing is None:
        kinds[_among(lower, _DASHES)] = Kind.DASH
    kinds[_among(lower, ("", *(_MISSING if missing is None else missing)))] = Kind.MISSING
    return kinds


def read_cells(
    cells: pa.Array, width: int, decimal: str | None, missing: tuple[str, ...] | None, semicolons: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's value (NaN unless it is a number) and its `Kind`, as rows x columns."""
    values, kinds = np.full(len(cells), np.nan), np.zeros(len(cells), np.int8)
    plain = _matches(cells, _PLAIN)
    odd = np.flatnonzero(~plain)
    odd_cells = cells.take(odd)
    if not np.asarray(pc.string_is_ascii(odd_cells)).all():  # no-break spaces, full-width digits, the true minus sign
        odd_cells = pc.replace_substring(pc.utf8_normalize(odd_cells, "NFKC"), "\u2212", "-")
    numeric = _matches(odd_cells, r"^[+-]?[.,]?\d[\d., ']*" + _EXPONENT + "$")
    if numeric.any() or semicolons or decimal == ",":
        places = np.concatenate([np.flatnonzero(plain), odd[numeric]])
        candidates = pa.concat_arrays([cells.filter(plain), odd_cells.filter(numeric)])
        values[places], ambiguous = _read_marks(candidates, places % width, decimal, semicolons)
        kinds[places[ambiguous]] = Kind.AMBIGUOUS
    else:
        values[plain] = _floats(cells.filter(plain) if len(odd) else cells)
    words = np.isnan(values[odd])
    kinds[odd[words]] = _sort_words(odd_cells.filter(words), missing)
    kinds[np.isinf(values)] = Kind.ALMOST
    if missing:
        kinds[_among(cells, missing)] = Kind.MISSING  # codes such as -999
    values[kinds != Kind.NUMBER] = np.nan
    return values.reshape(-1, width), kinds.reshape(-1, width)
