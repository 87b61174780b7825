"""The one reader of users' tables: CSV, TSV, xlsx, Parquet and data frames."""

import copy
import difflib
import functools
import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from soslasso.formats.labels import label_key, listing, name_key, tidy
from soslasso.formats.table_files import TEXT, ReadOptions, Rows, read_rows, typed_rows
from soslasso.formats.table_layout import Grid, lay_out
from soslasso.formats.table_numbers import Kind, is_number, read_cells

__all__ = [
    "ROW_NAMES",
    "NotANumber",
    "ReadOptions",
    "Table",
    "label_key",
    "read_matrix",
    "read_pairs",
    "read_table",
]

ROW_NAMES = "row names"
_PLACES_SHOWN = 5
_FEW_MEASUREMENTS = 5


class NotANumber(ValueError):
    """A cell holds something else where a number is needed."""


class Table:
    """Named columns, read as numbers or labels on request. Errors give the file, the row and the column.

    Attributes
    ----------
    source : str
        The file's path.
    names : list of str
        The columns. An unnamed first column is called "row names".
    row_numbers : ndarray
        Each row's number as a spreadsheet shows it.
    """

    def __init__(self, source: str, grid: Grid, options: ReadOptions, transposed: bool = False) -> None:
        self.source, self.row_numbers = source, grid.row_numbers
        self.names = [
            tidy(name) or (f"column {place + 1}" if place else ROW_NAMES) for place, name in enumerate(grid.header)
        ]
        self._grid, self._options, self._transposed = grid, options, transposed
        self._values, self._kinds = read_cells(
            grid.cells, len(self.names), options.decimal, options.missing, options.delimiter == ";"
        )
        blank = (self._kinds == Kind.MISSING) | (self._kinds == Kind.DASH)
        words, filled = (self._kinds == Kind.TEXT).sum(axis=0), len(self) - blank.sum(axis=0)
        # Stray words do not make a column categorical: they are errors when its numbers are asked for.
        self._is_numeric = (filled > 0) & (2 * words <= filled)
        # Nor do many, such as "below limit", among values that are plainly measurements.
        doubtful = np.flatnonzero(~self._is_numeric)
        self._is_numeric[doubtful] = (self._values[:, doubtful] % 1 > 0).sum(axis=0) >= _FEW_MEASUREMENTS
        self._is_numeric &= ~np.isin(self.names, [tidy(name) for name in grid.categorical])
        self._is_missing = np.where(self._is_numeric, blank, self._kinds == Kind.MISSING)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, name: str) -> bool:
        return bool(self._candidates(name))

    @functools.cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _places_by(self.names)

    @functools.cached_property
    def _by_key(self) -> dict[str, list[int]]:
        return _places_by([name_key(name) for name in self.names])

    def _candidates(self, name: str) -> list[int]:
        return self._by_name.get(name) or self._by_key.get(name_key(name), [])

    def _place(self, name: str) -> int:
        places = self._candidates(name)
        if len(places) > 1:
            what = "rows" if self._transposed else "columns"
            raise ValueError(f"{self.source}: {len(places)} {what} are named {name!r}. Rename all but one.")
        if not places:
            close = difflib.get_close_matches(name, self.names, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listing(self.names)}."
            if len(self.names) == 1:
                hint = f"Its one column is {listing(self.names)}. Is the delimiter unusual (--delimiter)?"
            raise ValueError(f"{self.source} has no column {name!r}. {hint}")
        return places[0]

    def spells(self, name: str) -> bool:
        """Whether a column has exactly this name."""
        return name in self._by_name

    def resolve(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        return self.names[self._place(name)]

    def is_numeric(self, name: str) -> bool:
        """Whether a column is one of numbers, though it may hold stray words."""
        return bool(self._is_numeric[self._place(name)])

    def missing(self, names: Sequence[str]) -> np.ndarray:
        """Which cells are missing, as rows x columns."""
        return self._is_missing[:, [self._place(name) for name in names]]

    def locate(self, mask: np.ndarray, names: Sequence[str]) -> str:
        """Say where the first few true cells of `mask` (rows x `names`) are, and what they hold."""
        found = np.flatnonzero(mask)
        places = []
        for row, column in zip(*np.unravel_index(found[:_PLACES_SHOWN], mask.shape), strict=True):
            across = self._grid.cells[row * len(self.names)].as_py()
            text = self._grid.cells[row * len(self.names) + self._place(names[column])].as_py()
            place = (
                f"row {names[column]!r}, column {across!r}"
                if self._transposed
                else f"row {self.row_numbers[row]}, column {names[column]!r}"
            )
            places.append(f"{place} ({text[:40]!r})" if text else place)
        more = f"; and {len(found) - len(places):,} more" if len(found) > len(places) else ""
        return "; ".join(places) + more

    def _refuse(self, mask: np.ndarray, names: Sequence[str], problem: str, remedy: str = "") -> None:
        if mask.any():
            raise ValueError(f"{self.source}: {problem} at {self.locate(mask, names)}.{remedy}")

    def matrix(self, names: Sequence[str], allow_missing: bool = False) -> np.ndarray:
        """Columns of numbers, as float64 rows x columns, with NaN for missing values if they are allowed."""
        places = [self._place(name) for name in names]
        kinds = self._kinds.take(places, axis=1)
        if kinds.any():
            remedy = " Say which mark is the decimal one with --decimal."
            self._refuse(kinds == Kind.AMBIGUOUS, names, "a number could be read two ways", remedy)
            if (words := kinds >= Kind.TEXT).any():
                raise NotANumber(f"{self.source}: a number is needed at {self.locate(words, names)}.")
            if not allow_missing:
                self._refuse(kinds != Kind.NUMBER, names, "a value is missing")
        return self._values.take(places, axis=1, mode="clip")  # quicker, and places are in range

    def values(self, names: Sequence[str], rows: slice = slice(None)) -> np.ndarray:
        """Like `matrix`, but with NaN for whatever is not a number."""
        return self._values[rows].take([self._place(name) for name in names], axis=1)

    def numbers(self, name: str, allow_missing: bool = False) -> np.ndarray:
        """One column of numbers."""
        return self.matrix([name], allow_missing)[:, 0]

    def texts(self, name: str) -> list[str]:
        """One column's cells as they are written."""
        return [tidy(text) for text in self._column(self._place(name)).to_pylist()]

    def _column(self, place: int) -> pa.Array:
        return self._grid.cells.take(np.arange(len(self)) * len(self.names) + place)

    def labels(self, name: str, allow_missing: bool = False) -> np.ndarray:
        """One column of labels, as strings, with "" for missing values if they are allowed.

        Spellings of one label (see `label_key`) all become the commonest of them.
        """
        place = self._place(name)
        missing = self._is_missing[:, place]
        if not allow_missing:
            self._refuse(missing[:, None], [name], "a value is missing")
        encoded = self._column(place).dictionary_encode()
        codes, spellings = np.asarray(encoded.indices), encoded.dictionary.to_pylist()
        _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
        chosen: dict[str, str] = {}
        merged, labels = [], [""] * len(spellings)
        for code in np.argsort(-counts, kind="stable"):
            if missing[first_rows[code]]:
                continue
            label = _spell(tidy(spellings[code]), self._values[first_rows[code], place])
            labels[code] = chosen.setdefault(label_key(label, self._options.keep_case), label)
            if labels[code] != label:
                merged.append(f"{label!r} as {labels[code]!r}")
        if merged:
            warnings.warn(f"{self.source}, column {name!r}: read {', '.join(merged[:5])}.", stacklevel=2)
        # Fixed-width strings would give every row the room of the longest.
        return np.array(labels, dtype=str if max(map(len, labels)) <= 100 else object)[codes]

    def take(self, rows: np.ndarray) -> "Table":
        """The table of these rows, which keep their numbers."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        part, width = copy.copy(self), len(self.names)
        part._grid = replace(
            self._grid, cells=self._grid.cells.take((rows[:, None] * width + np.arange(width)).ravel())
        )
        part.row_numbers, part._values = self.row_numbers[rows], self._values[rows]
        part._kinds, part._is_missing = self._kinds[rows], self._is_missing[rows]
        return part

    def transpose(self, names_from: str, without: Collection[str] = ()) -> "Table":
        """Swap rows and columns: one column gives the names, and the header the row names."""
        others = (at for at, name in enumerate(self.names) if name != names_from and name not in without)
        kept = np.array([self._place(names_from), *others])
        if len(kept) < 2:
            raise ValueError(f"{self.source} has only one column, so its features cannot be in rows.")
        height = len(self) + 1
        cells = pa.concat_arrays([pa.array(self._grid.header, TEXT), self._grid.cells])
        swapped = cells.take((kept[:, None] + np.arange(height) * len(self.names)).ravel())
        grid = Grid(["", *swapped[1:height].to_pylist()], swapped[height:], kept[1:] + 1, 1)
        return Table(self.source, grid, self._options, transposed=True)


def _places_by(keys: Sequence[str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return dict(places)


def _spell(text: str, value: float) -> str:
    """One spelling for a number. Codes such as 007 and 1E5 (a plate's well) stay as they are."""
    if np.isnan(value) or text.isalnum():
        return text
    return repr(float(value)).removesuffix(".0")


def _frame_rows(frame: Any) -> Rows:
    import pandas as pd

    frame = pd.DataFrame(frame)
    columns = [(str(name), column) for name, column in frame.items()]
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        columns.insert(0, (str(frame.index.name or ""), frame.index.to_series()))
    arrays = (pa.array(column.astype("string") if column.dtype == object else column) for _, column in columns)
    categorical = (name for name, column in columns if column.dtype == "category")
    return typed_rows((name for name, _ in columns), arrays, categorical)


def _read_grid(source: Any, options: ReadOptions, matrix: bool = False) -> tuple[str, Grid, ReadOptions]:
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else "data frame"
    try:
        rows, typed = read_rows(Path(source), options, spaces=matrix) if is_path else (_frame_rows(source), True)
        if options.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {options.decimal!r}")
        options = replace(options, delimiter=rows.delimiter, decimal="." if typed else options.decimal)
        if not typed:
            return name, lay_out(rows, options.header_row, header_optional=matrix), options
        width = rows.lengths[0]
        header = [name.replace("__index_level_0__", "") for name in rows.cells[:width].to_pylist()]
        return name, Grid(header, rows.cells[width:], np.arange(1, len(rows.lengths)), 0, rows.categorical), options
    except ValueError as error:
        raise ValueError(f"{name}: {error}.") from error


def read_table(source: Any, options: ReadOptions | None = None) -> Table:
    """Read a table as people save it, or say what makes it ambiguous.

    Parameters
    ----------
    source : path or data frame
        Delimited text (which may be gzipped), an xlsx workbook or a Parquet file.
    options : ReadOptions, optional
        Overrides for what is otherwise worked out from the file.
    """
    name, grid, options = _read_grid(source, options or ReadOptions())
    if len(grid.row_numbers) == 0:
        raise ValueError(f"{name} has no rows below its header (row {grid.header_row}).")
    return Table(name, grid, options)


def read_pairs(source: Any) -> tuple[list[str], list[str]]:
    """Read a table of two columns as text. Its first row is included, since it may not be a header."""
    name, grid, _ = _read_grid(source, ReadOptions())
    start = int(len(grid.header) == 3 and not grid.header[0])  # R's row names
    if (width := len(grid.header)) - start != 2:
        raise ValueError(f"{name} has {width} columns, where two are needed.")
    cells = [tidy(text) for text in (*grid.header, *grid.cells.to_pylist())]
    return cells[start::width], cells[start + 1 :: width]


def read_matrix(source: Any, options: ReadOptions | None = None) -> np.ndarray:
    """Read a table of numbers, with NaN for missing values. A header and row names are optional."""
    name, grid, options = _read_grid(source, options or ReadOptions(), matrix=True)
    top = pa.array(grid.header, TEXT)
    has_words = (read_cells(top, len(top), ".", options.missing, False)[1] == Kind.TEXT)[0, 1:].any()
    numbered = len(top) > 3 and grid.header == [str(place) for place in range(len(top))]  # as pandas writes
    named = has_words or numbered or not grid.header[0] or (len(top) == 1 and not is_number(top)[0])
    first_is_names = named and not grid.header[0]
    if grid.header_row and options.header_row is None and not named:
        grid = Grid(grid.header, pa.concat_arrays([top, grid.cells]), np.append(grid.header_row, grid.row_numbers), 0)
    table = Table(name, replace(grid, header=[str(place + 1) for place in range(len(top))]), options)
    has_row_names = first_is_names or not (table.is_numeric("1") or table.missing(["1"]).all())
    if len(table) == 0 or len(top) == has_row_names:
        raise ValueError(f"{name} holds no numbers.")
    return table.matrix(table.names[has_row_names:], allow_missing=True)
