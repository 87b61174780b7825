"""What each cell holds: a number, a missing value, a date or text.

All the cells are sorted in one pass, so a wide table costs no more than a long one.
"""

import contextlib
import enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soslasso.formats.dates import DATE


class Cell(enum.IntEnum):
    NUMBER = 0
    MISSING = 1
    DASH = 2  # missing among numbers, but a label among labels
    TEXT = 3
    DATE = 4
    ALMOST = 5  # a number with something attached, such as "12 kg" or "<0.5"
    AMBIGUOUS = 6  # 1,234 or 1.234, where nothing says which mark is the decimal one


USUAL_MISSING = (
    *("na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "missing", "?", "."),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
_DASHES = ("-", "--", "\u2013", "\u2014", "none", "nd", "n.d.")
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_ALMOST = r"(?i)^([<>~≤≥$€£¥(]=? ?[+-]?[\d.,]*\d\)?|[+-]?[\d.,]*\d( ?[%$€£-]| [^\d\s]\S{0,5})|[+-]?inf(inity)?)$"
_TWO_WAYS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_CELLS_TRIED = 10_000
_OTHER = {".": ",", ",": "."}


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def _holding(cells: pa.Array, mark: str) -> np.ndarray:
    """Which cells hold a mark. One look at all the bytes often shows that none does."""
    if ord(mark) not in np.frombuffer(cells.buffers()[2], np.uint8):
        return np.zeros(len(cells), bool)
    return np.asarray(pc.match_substring(cells, mark))


def _cast(cells: pa.Array, plain: np.ndarray) -> np.ndarray:
    numbers = cells if plain.all() else pc.if_else(plain, cells, None)
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _plain_numbers(cells: pa.Array) -> np.ndarray:
    """The values of cells such as -1.5e3, and NaN for the others."""
    # A pattern is slow. Unless the table has dates or dashes, a look at the characters does as well.
    plain = np.asarray(pc.binary_length(pc.ascii_ltrim(cells, "0123456789.+-eE"))) == 0
    plain &= np.asarray(pc.binary_length(cells)) > 0
    if np.array_equal(plain[:_CELLS_TRIED], _matches(cells[:_CELLS_TRIED], _PLAIN)):
        with contextlib.suppress(pa.ArrowInvalid):
            return _cast(cells, plain)
    return _cast(cells, _matches(cells, _PLAIN))


def _ungrouped(cells: pa.Array, decimal: str) -> np.ndarray:
    bare = pc.replace_substring_regex(cells, f"[ '{_OTHER[decimal]}]", "")
    return _plain_numbers(pc.replace_substring(bare, ",", "."))


def _normalise(cells: pa.Array) -> pa.Array:
    """Turn no-break spaces, full-width digits and the true minus sign into their plain forms."""
    if np.frombuffer(cells.buffers()[2], np.uint8).max(initial=0) < 128:
        return cells
    foreign = pc.invert(pc.string_is_ascii(cells))
    plain = pc.replace_substring(pc.utf8_normalize(cells.filter(foreign), "NFKC"), "\u2212", "-")
    return pc.replace_with_mask(cells, foreign, plain)


def _read_numbers(
    cells: pa.Array, columns: np.ndarray, heeded: np.ndarray, decimal: str | None, semicolons: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' values (NaN if not numbers), and which are ambiguous."""
    commas, ambiguous = _holding(cells, ","), np.zeros(len(cells), bool)
    values = _plain_numbers(pc.replace_substring(cells, ",", ".") if commas.any() else cells)
    plain, grouped = ~np.isnan(values), {}
    rest = np.flatnonzero(~plain)
    for mark, other in _OTHER.items():
        pattern = rf"^[+-]?[1-9]\d{{0,2}}([ '{other}]\d{{3}})+([{mark}]\d*)?$"
        grouped[mark] = rest[_matches(cells.take(rest), pattern)]
        values[grouped[mark]] = _ungrouped(cells.take(grouped[mark]), mark)
    if not (semicolons or decimal == "," or commas[~np.isnan(values)].any() or len(grouped[","])):
        return values, ambiguous
    has = {",": commas, ".": _holding(cells, ".")}
    marks = pa.array([b".", b","], pa.large_binary())
    two_ways = plain & np.asarray(pc.is_in(pc.binary_slice(cells.cast(marks.type), -4, -3), marks))
    two_ways[two_ways] = _matches(cells.filter(two_ways), _TWO_WAYS)
    # In each column, how many cells show that a mark is the decimal one, and that it parts thousands.
    as_decimal, as_thousands = {}, {}
    for mark, other in _OTHER.items():
        shows = plain & ~two_ways & has[mark]
        shows[grouped[mark]] = (has[mark] | has[other])[grouped[mark]]
        as_decimal[mark] = np.bincount(columns[shows], minlength=len(heeded))
        as_thousands[other] = np.bincount(columns[grouped[mark]], has[other][grouped[mark]], len(heeded))
    for mark, other in _OTHER.items():
        places = np.flatnonzero(two_ways & has[mark])
        presumed = mark == "." and not semicolons
        usual = as_decimal[mark][heeded].sum() + presumed > as_decimal[other][heeded].sum()
        is_decimal = (as_decimal[other] == 0) & ((as_decimal[mark] > 0) | usual)
        is_thousands = (as_decimal[mark] == 0) & (as_thousands[mark] > 0)
        if decimal is not None:
            is_decimal[:], is_thousands[:] = mark == decimal, mark != decimal
        thousands = places[is_thousands[columns[places]]]
        values[thousands] = _ungrouped(cells.take(thousands), other)
        ambiguous[places] = ~(is_decimal | is_thousands)[columns[places]]
    return values, ambiguous


def _among(cells: pa.Array, words: tuple[str, ...]) -> np.ndarray:
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array([word.lower() for word in words], cells.type)))


def _sort_words(cells: pa.Array, missing: tuple[str, ...] | None) -> np.ndarray:
    encoded = cells.dictionary_encode()
    words = encoded.dictionary
    kinds = np.full(len(words), Cell.TEXT, np.int8)
    kinds[_matches(words, _ALMOST)] = Cell.ALMOST
    kinds[_matches(words, DATE)] = Cell.DATE
    if missing is None:
        kinds[_among(words, _DASHES)] = Cell.DASH
    kinds[_among(words, ("", *(USUAL_MISSING if missing is None else missing)))] = Cell.MISSING
    return kinds[encoded.indices]


def read_cells(
    cells: pa.Array,
    columns: np.ndarray,
    heeded: np.ndarray,
    decimal: str | None,
    missing: tuple[str, ...] | None,
    semicolons: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's value (NaN if it has none) and its `Cell`.

    `columns` is each cell's column. Only the columns in the mask `heeded` settle the others' decimal mark.
    """
    cells = _normalise(cells)
    values, ambiguous = _read_numbers(cells, columns, heeded, decimal, semicolons)
    kinds = np.zeros(len(cells), np.int8)
    kinds[ambiguous] = Cell.AMBIGUOUS
    words = np.flatnonzero(np.isnan(values))
    kinds[words] = _sort_words(cells.take(words), missing)
    return values, kinds


def read_row(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Like `read_cells`, for a few cells on their own."""
    return read_cells(cells, np.zeros(len(cells), int), np.ones(1, bool), ".", None, False)
