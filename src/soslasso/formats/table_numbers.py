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


def _offsets(cells: pa.Array) -> np.ndarray:
    """Where each cell starts among the array's bytes, and where the last one ends."""
    return np.frombuffer(cells.buffers()[1], np.int64, len(cells) + 1, 8 * cells.offset)


def _bytes(cells: pa.Array) -> np.ndarray:
    return np.frombuffer(cells.buffers()[2], np.uint8)


def _holding(cells: pa.Array, mark: str) -> np.ndarray:
    """Which cells hold a mark. One look at all the bytes often shows that none does."""
    return np.asarray(pc.match_substring(cells, mark)) if ord(mark) in _bytes(cells) else np.zeros(len(cells), bool)


def _pointed(cells: pa.Array) -> pa.Array:
    return pc.replace_substring(cells, ",", ".")


def _could_be_thousands(cells: pa.Array, plain: np.ndarray) -> np.ndarray:
    """Which of the `plain` numbers look like 1,234 or 1.234."""
    places = np.flatnonzero(plain)
    places = places[np.isin(_bytes(cells)[np.maximum(_offsets(cells)[places + 1] - 4, 0)], list(b".,"))]
    unsure = np.zeros(len(cells), bool)
    unsure[places] = _matches(cells.take(places), r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
    return unsure


def is_number(cells: pa.Array) -> np.ndarray:
    """Which cells are numbers with either decimal mark."""
    return _matches(_pointed(cells), _PLAIN)


def _floats(cells: pa.Array, decimal: str = ".", grouped: bool = False) -> np.ndarray:
    if grouped:
        cells = pc.replace_substring_regex(cells, f"[ '{_OTHER[decimal]}]", "")
    return np.asarray((_pointed(cells) if decimal == "," else cells).cast(pa.float64()))


def _grouped(decimal: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}([ '{_OTHER[decimal]}]\d{{3}})+([{decimal}]\d*)?$"


def _normalise(cells: pa.Array) -> pa.Array:
    """Turn no-break spaces, full-width digits and the true minus sign into their plain forms."""
    if _bytes(cells).max(initial=0) < 128:
        return cells
    foreign = pc.invert(pc.string_is_ascii(cells))
    plain = pc.replace_substring(pc.utf8_normalize(cells.filter(foreign), "NFKC"), "\u2212", "-")
    return pc.replace_with_mask(cells, foreign, plain)


def _read_marks(cells: pa.Array, width: int, decimal: str | None, semicolons: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' values (NaN if not numbers), and which are ambiguous."""
    values, ambiguous = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    commas = _holding(cells, ",")
    pointed = _pointed(cells) if commas.any() else cells
    plain = _matches(pointed, _PLAIN)
    values[plain] = _floats(pointed if plain.all() else pointed.filter(plain))
    rest, grouped = np.flatnonzero(~plain), {}
    for mark in _OTHER:
        grouped[mark] = found = rest[_matches(cells.take(rest), _grouped(mark))]
        values[found] = _floats(cells.take(found), mark, grouped=True)
    if not (semicolons or decimal == "," or commas[~np.isnan(values)].any() or len(grouped[","])):
        return values, ambiguous
    has, unsure = {",": commas, ".": _holding(cells, ".")}, _could_be_thousands(cells, plain)
    shows, groups = {}, {}  # the cells that prove a decimal mark, and the columns that prove a thousands mark
    for mark, found in grouped.items():
        shows[mark] = plain & ~unsure & has[mark]
        shows[mark][found] = has[mark][found] | has[_OTHER[mark]][found]
        groups[_OTHER[mark]] = found[has[_OTHER[mark]][found]] % width
    for mark, other in _OTHER.items():
        places = np.flatnonzero(unsure & has[mark])
        if decimal is not None:
            is_decimal = np.full(len(places), mark == decimal)
            is_group = ~is_decimal
        else:
            for_it, against = (shows[m].reshape(-1, width).any(axis=0)[places % width] for m in (mark, other))
            presumed = mark == "." and not semicolons
            is_decimal = ~against & (for_it | (shows[mark].sum() + presumed > shows[other].sum()))
            is_group = ~for_it & np.isin(places % width, groups[mark])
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
    normal, kinds = _normalise(cells), np.zeros(len(cells), np.int8)
    values, ambiguous = _read_marks(normal, width, decimal, semicolons)
    kinds[ambiguous] = Kind.AMBIGUOUS
    words = np.flatnonzero(np.isnan(values))
    kinds[words] = _sort_words(normal.take(words), missing)
    kinds[np.isinf(values)] = Kind.ALMOST
    if missing:
        codes = pa.array(missing, cells.type)  # such as -999, which a column of decimals holds as -999.0
        kinds[_among(cells, missing) | np.isin(values, _floats(codes.filter(is_number(codes)), ","))] = Kind.MISSING
    values[kinds != Kind.NUMBER] = np.nan
    return values.reshape(-1, width), kinds.reshape(-1, width)
