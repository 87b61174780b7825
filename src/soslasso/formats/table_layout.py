"""Where the table lies among a file's rows: its header, its data, and what only surrounds them."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soslasso.formats.table_files import MAX_CELLS, TEXT, Rows, check_size
from soslasso.formats.table_numbers import is_number

_ROWS_SEARCHED = 200
_TOTALS = re.compile(
    r"(grand )?(totals?|sum|mean|average|avg|median|st(d|andard)?[. ]*dev(iation)?)[.:]?", re.IGNORECASE
)
# These may also be a gene or a state, so they count only beside one of the totals.
_STATISTICS = re.compile(
    r"(s\.?[de]\.?m?|std|var(iance)?|min(imum)?|max(imum)?|range|n|count|cv|iqr)[.:]?", re.IGNORECASE
)
_FOOTER_ROWS = 12


@dataclass(frozen=True)
class Grid:
    """A header ("" for an unnamed column), the cells below it row after row, and each row's number."""

    header: list[str]
    cells: pa.Array
    row_numbers: np.ndarray
    header_row: int
    categorical: tuple[str, ...] = ()


class _Sheet:
    def __init__(self, rows: Rows) -> None:
        self.cells, self.lengths = rows.cells, rows.lengths
        self.starts = np.cumsum(rows.lengths) - rows.lengths
        self.is_filled = np.asarray(pc.not_equal(rows.cells, ""))
        blanks = np.flatnonzero(~self.is_filled)
        blank_rows = np.searchsorted(self.starts, blanks, side="right") - 1
        self.filled = rows.lengths - np.bincount(blank_rows, minlength=len(rows.lengths))

    def row(self, index: int) -> pa.Array:
        return self.cells.slice(self.starts[index], self.lengths[index])

    def has_numbers(self, index: int) -> bool:
        return bool(is_number(self.row(index)).any())

    def content_rows(self) -> np.ndarray:
        """The rows that are neither empty nor comments."""
        rows = np.flatnonzero(self.filled)
        if len(rows) == 0:
            raise ValueError("it is empty")
        hashed = np.asarray(pc.match_substring_regex(self.cells.take(self.starts[rows]), r"^#(\D|$)"))
        if hashed.all():
            return rows
        # A full row is data or a header even if it starts with #, as in "#CHROM" or "#N/A".
        usual = self.usual_filled(rows[~hashed])
        return rows[~hashed | ((self.lengths[rows] >= usual) & (self.filled[rows] >= min(usual, 2)))]

    def usual_filled(self, rows: np.ndarray) -> int:
        counts = np.sort(self.filled[rows[:_ROWS_SEARCHED]])
        return int(counts[3 * len(counts) // 4])


def _find_header(sheet: _Sheet, rows: np.ndarray) -> int:
    """The first full row, unless that is data below a header with gaps. Rows above it are titles."""
    usual = sheet.usual_filled(rows)
    place = int(np.argmax(sheet.filled[rows] >= usual))
    if place == 0:
        return int(rows[0])
    full, above = int(rows[place]), int(rows[place - 1])
    if sheet.filled[above] == usual - 1 and not sheet.is_filled[sheet.starts[above]]:
        return above
    if sheet.has_numbers(full) and 2 * sheet.filled[above] > usual:
        return above
    # R's write.table gives the row names no header cell at all.
    r_style = sheet.lengths[above] == usual - 1 and sheet.has_numbers(full)
    return above if r_style else full


def _check_row_lengths(sheet: _Sheet, rows: np.ndarray, header: list[str]) -> None:
    """In delimited text, a row of another length has lost or gained a delimiter, which shifts its cells."""
    named = max(place for place, name in enumerate(header) if name) + 1
    wrong = sheet.lengths[rows] < named
    for place in np.flatnonzero(sheet.lengths[rows] > len(header)):
        start = sheet.starts[rows[place]]
        wrong[place] = sheet.is_filled[start + len(header) : start + sheet.lengths[rows[place]]].any()
    if wrong.any():
        row = rows[np.argmax(wrong)]
        start = sheet.row(row)[0].as_py()[:30]
        raise ValueError(
            f"the header has {len(header)} cells, but row {row + 1} (which starts {start!r}) "
            f"has {sheet.lengths[row]}. Mend the row, or give --delimiter or --header-row"
        )


def _has_r_row_names(sheet: _Sheet, rows: np.ndarray, width: int) -> bool:
    if len(rows) == 0 or (sheet.lengths[rows] != width + 1).any():
        return False
    ends_filled = sheet.is_filled[sheet.starts[rows] + width].all()
    return bool(ends_filled) and len(sheet.cells.take(sheet.starts[rows]).unique()) == len(rows)


def _rectangle(sheet: _Sheet, rows: np.ndarray, header: list[str]) -> tuple[list[str], pa.Array]:
    """Pad the rows to one length, and leave out columns with neither a name nor a value."""
    lengths, width = sheet.lengths[rows], len(header)
    if len(rows) and all(header) and (lengths == width).all() and rows[-1] - rows[0] == len(rows) - 1:
        return header, sheet.cells.slice(sheet.starts[rows[0]], len(rows) * width)
    width = max(width, lengths.max(initial=0))
    check_size(len(rows) * width, MAX_CELLS, "cells")
    header = header + [""] * (width - len(header))
    inside = np.arange(width) < lengths[:, None]
    places = np.where(inside, sheet.starts[rows, None] + np.arange(width), len(sheet.cells))
    used = np.append(sheet.is_filled, False)[places].any(axis=0) | np.array(list(map(bool, header)))
    padded = pa.concat_arrays([sheet.cells, pa.array([""], TEXT)])
    return [header[place] for place in np.flatnonzero(used)], padded.take(places[:, used].ravel())


def _refuse_totals(grid: Grid) -> None:
    if len(grid.row_numbers) < 3:
        return
    first_column = grid.cells[:: len(grid.header)]
    for back, word in enumerate(reversed(first_column[2:][-_FOOTER_ROWS:].to_pylist()), 1):
        if _TOTALS.fullmatch(word) and pc.sum(pc.equal(first_column, word)).as_py() == 1:
            rest = ", and the rows like it" if back > 1 else ""
            raise ValueError(f"row {grid.row_numbers[-back]} ({word!r}) sums up the rows above it. Delete it{rest}")
        if not _STATISTICS.fullmatch(word):
            return


def lay_out(rows: Rows, header_row: int | None, header_optional: bool = False) -> Grid:
    """Find the header (unless its number is given) and the data below it."""
    sheet = _Sheet(rows)
    content = sheet.content_rows()
    top = _find_header(sheet, content) if header_row is None else header_row - 1
    if header_optional and header_row is None:  # a row of numbers with gaps is no title
        top = next((int(row) for row in content[content < top] if sheet.has_numbers(row)), top)
    if not 0 <= top < len(sheet.filled) or not sheet.filled[top]:
        raise ValueError(f"row {top + 1} is empty, so it cannot be the header")
    header, below = sheet.row(top).to_pylist(), content[content > top]
    if rows.delimiter is not None:
        if _has_r_row_names(sheet, below, len(header)):
            header = ["", *header]
            if rows.delimiter == ",":  # unquoted decimal commas in one column look just the same
                message = "Every row has one more cell than the header, so the first is read as the row's name."
                warnings.warn(message, stacklevel=2)
        _check_row_lengths(sheet, below, header)
    grid = Grid(*_rectangle(sheet, below, header), below + 1, top + 1)
    _refuse_totals(grid)
    return grid
