"""Where the table lies among a file's rows: its header, its data, and what only surrounds them."""

import re
import warnings
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soslasso.formats.table_cells import Cell, read_row

MAX_CELLS = 250_000_000
TEXT = pa.large_string()

_ROWS_SEARCHED, _ROWS_COMPARED = 200, 10
_SIGN = "[#\uff03]"
_VALUE_WITH_SIGN = r"#(\d|N/?A$|[A-Z/0]+[!?]$)"  # such as "#12", or a spreadsheet's error
_TOTALS = re.compile(
    r"(grand )?(totals?|sum|mean|average|avg|median|st(d|andard)?[. ]*dev(iation)?)[.:]?", re.IGNORECASE
)
# These may also be a gene or a state, so they count only beside one of the totals.
_STATISTICS = re.compile(
    r"(s\.?[de]\.?m?|std|var(iance)?|min(imum)?|max(imum)?|range|n|count|cv|iqr)[.:]?", re.IGNORECASE
)
_FOOTER_ROWS = 12


def check_size(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise ValueError(f"it holds more than {limit:,} {unit}, which is the limit for a table")


@dataclass(frozen=True)
class CellGrid:
    """A header ("" for an unnamed column), and the rows x columns below it.

    A cell's text is at its entry of `places` in `cells`. Where that is -1, its number is in `stored`.
    `categories` gives the order of the labels in the columns, by position, that declare one.
    """

    header: list[str]
    cells: pa.Array
    places: np.ndarray
    row_numbers: np.ndarray
    header_row: int
    stored: np.ndarray | None = None
    categories: dict[int, list[str]] = field(default_factory=dict)
    delimiter: str | None = None


class RaggedRows:
    """Cells, row after row. Each row is followed by a blank cell, whose position is in `ends`."""

    def __init__(self, cells: pa.Array, ends: np.ndarray, delimiter: str | None = None) -> None:
        self.cells, self.ends, self.delimiter = pc.utf8_trim_whitespace(cells), ends, delimiter
        self.is_filled = np.asarray(pc.binary_length(self.cells)) > 0
        if not self.is_filled.any():
            raise ValueError("it is empty")
        self.starts = np.append(0, ends[:-1] + 1)
        self.lengths = ends - self.starts
        self.filled = np.add.reduceat(self.is_filled, self.starts, dtype=np.int32)

    def row(self, index: int) -> pa.Array:
        return self.cells.slice(self.starts[index], self.lengths[index])

    def has_numbers(self, index: int) -> bool:
        return bool((read_row(self.row(index))[1] == Cell.NUMBER).any())

    def start_with(self, rows: np.ndarray, pattern: str) -> np.ndarray:
        return np.asarray(pc.match_substring_regex(self.cells.take(self.starts[rows]), f"^({pattern})"))

    def heads(self, row: int, below: int) -> bool:
        """Whether a row has a word above one of another row's numbers."""
        upper, lower = (read_row(self.row(index))[1][::-1] for index in (row, below))
        width = min(len(upper), len(lower))
        return bool(((upper[:width] == Cell.TEXT) & (lower[:width] == Cell.NUMBER)).any())

    def usual_filled(self, rows: np.ndarray) -> int:
        counts = np.sort(self.filled[rows[:_ROWS_SEARCHED]])
        return int(counts[3 * len(counts) // 4])


def _content_rows(sheet: RaggedRows) -> np.ndarray:
    """The rows that are neither empty nor comments. A header may start with #, and so may a cell of data."""
    rows = np.flatnonzero(sheet.filled)
    is_marked = sheet.start_with(rows, _SIGN)
    if is_marked.all() or not is_marked.any():
        return rows
    plain, marked = rows[~is_marked], rows[is_marked]
    usual = sheet.usual_filled(plain)
    first = plain[np.argmax(sheet.filled[plain] >= usual - 1)]
    is_full = (sheet.lengths[marked] >= usual) & (sheet.filled[marked] >= min(usual, 2))
    is_value = sheet.start_with(marked, _VALUE_WITH_SIGN)
    data = marked[is_value | (is_full & ~sheet.start_with(marked, rf"{_SIGN}+(\s|$)"))]
    above = marked[is_full & ~is_value & (marked < first)][-_ROWS_SEARCHED:]
    is_header = any(sheet.heads(first, row) for row in [rows[-1], *plain[plain > first][:_ROWS_COMPARED]])
    if is_header or (len(above) > 1 and not sheet.has_numbers(first)):
        return np.union1d(plain, data[data > first])
    # The plain rows are all data, so the last line of names above them is the header, as "#CHROM" is.
    names = [row for row in above if not sheet.has_numbers(row)] or above
    header = names[-1] if len(names) else -1
    return np.union1d(plain, marked[(marked == header) | (np.isin(marked, data) & (marked > header))])


def _find_header(sheet: RaggedRows, rows: np.ndarray) -> int:
    """The first full row, unless that is data below a header with gaps. Rows above it are titles."""
    usual = sheet.usual_filled(rows)
    if sheet.delimiter == " ":  # a title may have more words than the table has columns
        rows = rows[sheet.filled[rows] <= usual + sheet.start_with(rows, "#$")]
    place = int(np.argmax(sheet.filled[rows] >= usual))
    if place == 0:
        return int(rows[0])
    full, above = int(rows[place]), int(rows[place - 1])
    if sheet.filled[above] == usual - 1 and not sheet.is_filled[sheet.starts[above]]:
        return above
    # R's write.table gives the row names no header cell at all.
    nearly_full = 2 * sheet.filled[above] > usual or sheet.lengths[above] == usual - 1
    return above if nearly_full and sheet.has_numbers(full) else full


def _check_row_lengths(sheet: RaggedRows, rows: np.ndarray, header: list[str]) -> None:
    """In delimited text, a row of another length has lost or gained a delimiter, which shifts its cells."""
    named = max(place for place, name in enumerate(header) if name) + 1
    wrong = sheet.lengths[rows] < named
    for place in np.flatnonzero(sheet.lengths[rows] > len(header)):
        wrong[place] = sheet.is_filled[sheet.starts[rows[place]] + len(header) : sheet.ends[rows[place]]].any()
    if wrong.any():
        row = rows[np.argmax(wrong)]
        start = sheet.row(row)[0].as_py()[:30]
        raise ValueError(
            f"the header has {len(header)} cells, but row {row + 1} (which starts {start!r}) "
            f"has {sheet.lengths[row]}. Mend the row, or give --delimiter or --header-row"
        )


def _has_r_row_names(sheet: RaggedRows, rows: np.ndarray, width: int) -> bool:
    if len(rows) == 0 or (sheet.lengths[rows] != width + 1).any():
        return False
    ends_filled = sheet.is_filled[sheet.starts[rows] + width].all()
    return bool(ends_filled) and len(sheet.cells.take(sheet.starts[rows]).unique()) == len(rows)


def _rectangle(sheet: RaggedRows, rows: np.ndarray, header: list[str]) -> tuple[list[str], np.ndarray]:
    """Pad the rows to one length, and leave out columns with neither a name nor a value."""
    width = max(len(header), sheet.lengths[rows].max(initial=0))
    check_size(len(rows) * width, MAX_CELLS, "cells")
    places = np.minimum(sheet.starts[rows, None] + np.arange(width), sheet.ends[rows, None], dtype=np.int32)
    header = header + [""] * (width - len(header))
    if all(header):
        return header, places
    used = sheet.is_filled[places].any(axis=0) | np.array(list(map(bool, header)))
    return [header[place] for place in np.flatnonzero(used)], places[:, used]


def _refuse_totals(first_column: pa.Array, row_numbers: np.ndarray) -> None:
    for back, word in enumerate(reversed(first_column[2:][-_FOOTER_ROWS:].to_pylist()), 1):
        if _TOTALS.fullmatch(word) and pc.sum(pc.equal(first_column, word)).as_py() == 1:
            rest = ", and the rows like it" if back > 1 else ""
            raise ValueError(f"row {row_numbers[-back]} ({word!r}) sums up the rows above it. Delete it{rest}")
        if not _STATISTICS.fullmatch(word):
            return


def lay_out(sheet: RaggedRows, header_row: int | None, header_optional: bool = False) -> CellGrid:
    """Find the header (unless its number is given) and the data below it."""
    content = _content_rows(sheet)
    top = _find_header(sheet, content) if header_row is None else header_row - 1
    if header_optional and header_row is None:  # a row of numbers with gaps is no title
        top = next((int(row) for row in content[content < top] if sheet.has_numbers(row)), top)
    if not 0 <= top < len(sheet.filled) or not sheet.filled[top]:
        raise ValueError(f"row {top + 1} is empty, so it cannot be the header")
    header, below = sheet.row(top).to_pylist(), content[content > top]
    if sheet.delimiter == " " and header[0] == "#" and (sheet.lengths[below] < len(header)).all():
        header = header[1:]  # as NumPy writes one
    if sheet.delimiter is not None:
        if _has_r_row_names(sheet, below, len(header)):
            header = ["", *header]
            if sheet.delimiter == ",":  # unquoted decimal commas in one column look just the same
                message = "Every row has one more cell than the header, so the first is read as the row's name."
                warnings.warn(message, stacklevel=2)
        _check_row_lengths(sheet, below, header)
    header, places = _rectangle(sheet, below, header)
    _refuse_totals(sheet.cells.take(places[:, 0]), below + 1)
    return CellGrid(header, sheet.cells, places, below + 1, top + 1, delimiter=sheet.delimiter)
