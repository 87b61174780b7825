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
import pyarrow.compute as pc

from soslasso.formats.dates import count_days
from soslasso.formats.labels import label_key, listing, name_key, tidy
from soslasso.formats.table_cells import Kind, read_cells, read_row
from soslasso.formats.table_files import ReadOptions, file_grid
from soslasso.formats.table_frames import frame_grid
from soslasso.formats.table_layout import TEXT, Grid

__all__ = ["ROW_NAMES", "NotANumber", "ReadOptions", "Table", "label_key", "read_matrix", "read_pairs", "read_table"]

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

    def __init__(
        self, source: str, grid: Grid, options: ReadOptions, unused: Collection[str] = (), transposed: bool = False
    ) -> None:
        self.source, self.row_numbers = source, grid.row_numbers
        self.names = [
            tidy(name) or (f"column {place + 1}" if place else ROW_NAMES) for place, name in enumerate(grid.header)
        ]
        self._grid, self._options, self._transposed = grid, options, transposed
        heeded = np.ones(len(self.names), bool)
        heeded[[place for name in unused for place in self._candidates(name)]] = False
        self._values, self._kinds = _read_values(grid, heeded, options)
        self._is_numeric = _mostly_numbers(self._values, self._kinds)
        self._is_numeric[list(grid.categories)] = False
        self._is_missing = (self._kinds == Kind.MISSING) | ((self._kinds == Kind.DASH) & self._is_numeric)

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

    @property
    def distinct_names(self) -> list[str]:
        """The names that only one column has."""
        return [name for name, places in self._by_name.items() if len(places) == 1]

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

    def spellings(self, name: str) -> list[str]:
        """The table's own spelling of every column that goes by this name."""
        return [self.names[place] for place in self._candidates(name)] or [self.resolve(name)]

    def resolve(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        return self.names[self._place(name)]

    def is_numeric(self, name: str) -> bool:
        """Whether a column is one of numbers, though it may hold stray words."""
        return bool(self._is_numeric[self._place(name)])

    def is_date(self, name: str) -> bool:
        """Whether most of a column's different values are dates."""
        place = self._place(name)
        if self._is_numeric[place] or not (dates := self._kinds[:, place] == Kind.DATE).any():
            return False
        column = self._column(place)
        return len(column.filter(dates).unique()) >= len(column.filter(~dates & ~self._is_missing[:, place]).unique())

    def missing(self, names: Sequence[str]) -> np.ndarray:
        """Which cells are missing, as rows x columns."""
        return self._is_missing[:, [self._place(name) for name in names]]

    def locate(self, mask: np.ndarray, names: Sequence[str]) -> str:
        """Say where the first few true cells of `mask` (rows x `names`) are, and what they hold."""
        found = np.flatnonzero(mask)
        places = []
        for row, column in zip(*np.unravel_index(found[:_PLACES_SHOWN], mask.shape), strict=True):
            line = self.take(np.array([row]))
            across, text = (line._column(place)[0].as_py() for place in (0, self._place(names[column])))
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
        return _column_text(self._grid, place)

    def codes(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's position among a column's different cells (-1 if missing), and those cells in lower case."""
        place = self._place(name)
        cells = pc.if_else(self._is_missing[:, place], None, pc.utf8_lower(self._column(place)))
        encoded = cells.dictionary_encode()
        return np.asarray(encoded.indices.fill_null(-1), int), encoded.dictionary.to_pylist()

    def days(self, name: str) -> np.ndarray:
        """One column of dates, as days since 1970, with NaN for missing values."""
        place = self._place(name)
        encoded = self._column(place).dictionary_encode()
        days = count_days(encoded.dictionary.to_pylist())[encoded.indices]
        days[self._kinds[:, place] != Kind.DATE] = np.nan
        unread = np.isnan(days) & ~self._is_missing[:, place]
        self._refuse(unread[:, None], [name], "a date is unclear", " Write it as year-month-day, such as 2024-01-31.")
        return days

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

    def levels(self, name: str) -> tuple[str, ...]:
        """A column's labels in order: as a categorical declares them, or by value, or regardless of case."""
        place = self._place(name)
        labels, first_rows = np.unique(self.labels(name, allow_missing=True), return_index=True)
        spelt = dict(zip(labels.tolist(), self._column(place).take(first_rows).to_pylist(), strict=True))
        spelt.pop("", None)
        if place in self._grid.categories:
            ranks = {text.strip(): rank for rank, text in enumerate(self._grid.categories[place])}
            return tuple(sorted(spelt, key=lambda level: ranks.get(spelt[level], len(ranks))))
        try:
            return tuple(sorted(spelt, key=lambda level: (float(level), level)))
        except ValueError:
            return tuple(sorted(spelt, key=lambda level: (label_key(level), level)))

    def take(self, rows: np.ndarray) -> "Table":
        """The table of these rows, which keep their numbers."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        part, grid = copy.copy(self), self._grid
        part._grid = replace(grid, places=grid.places[rows], stored=None if grid.stored is None else grid.stored[rows])
        part.row_numbers, part._values = self.row_numbers[rows], self._values[rows]
        part._kinds, part._is_missing = self._kinds[rows], self._is_missing[rows]
        return part

    def transpose(self, names_from: str, without: Collection[str] = (), unused: Collection[str] = ()) -> "Table":
        """Swap rows and columns: one column gives the names, and the header the row names."""
        kept = np.flatnonzero([name != names_from and name not in without for name in self.names])
        if len(kept) == 0:
            raise ValueError(f"{self.source} has only one column, so its features cannot be in rows.")
        grid = self._grid
        turned = Grid(
            header=["", *self._column(self._place(names_from)).to_pylist()],
            cells=pa.concat_arrays([grid.cells, pa.array(grid.header, TEXT)]),
            places=np.column_stack([len(grid.cells) + kept, grid.places[:, kept].T]),
            row_numbers=kept + 1,
            header_row=1,
            stored=None if grid.stored is None else np.column_stack([kept * np.nan, grid.stored[:, kept].T]),
            delimiter=grid.delimiter,
        )
        return Table(self.source, turned, self._options, unused, transposed=True)


def _column_text(grid: Grid, place: int) -> pa.Array:
    places = grid.places[:, place]
    text = grid.cells.take(pa.array(places, mask=places < 0))
    if grid.stored is None:
        return text
    numbers = grid.stored[:, place]
    whole = (numbers == np.round(numbers)) & (np.abs(numbers) < 2**63)  # which must not get an exponent
    integers = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole)
    return pc.coalesce(text, integers.cast(TEXT), pa.array(numbers, from_pandas=True).cast(TEXT), "")


def _read_values(grid: Grid, heeded: np.ndarray, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value (NaN unless it is a number) and its `Kind`, as rows x columns."""
    shape, semicolons = grid.places.shape, grid.delimiter == ";"
    columns = np.broadcast_to(np.arange(shape[1], dtype=np.int32), shape)
    if grid.stored is None:
        cells = grid.cells.take(grid.places.ravel())
        read = read_cells(cells, columns.ravel(), heeded, options.decimal, options.missing, semicolons)
        values, kinds = (part.reshape(shape) for part in read)
    else:
        values, kinds, written = grid.stored.copy(), np.isnan(grid.stored).astype(np.int8), grid.places >= 0
        cells, decimal = grid.cells.take(grid.places[written]), options.decimal or "."
        values[written], kinds[written] = read_cells(cells, columns[written], heeded, decimal, options.missing, False)
    kinds[np.isinf(values)] = Kind.ALMOST
    if options.missing:  # such as -999, which a column of decimals holds as -999.0
        kinds[np.isin(values, read_row(pa.array(options.missing, TEXT))[0])] = Kind.MISSING
    values[kinds != Kind.NUMBER] = np.nan
    return values, kinds


def _mostly_numbers(values: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Stray words do not make a column categorical: they are errors when its numbers are asked for."""
    filled = np.count_nonzero((kinds != Kind.MISSING) & (kinds != Kind.DASH), axis=0)
    words = np.count_nonzero((kinds == Kind.TEXT) | (kinds == Kind.DATE), axis=0)
    numeric = (filled > 0) & (2 * words <= filled)
    # Nor do many words, such as "below limit", among values that are plainly measurements.
    numeric[~numeric] = (values[:, ~numeric] % 1 > 0).sum(axis=0) >= _FEW_MEASUREMENTS
    return numeric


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


def _read_grid(source: Any, options: ReadOptions, header_optional: bool = False) -> tuple[str, Grid]:
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else "data frame"
    try:
        if options.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {options.decimal!r}")
        return name, file_grid(Path(source), options, header_optional) if is_path else frame_grid(source)
    except ValueError as error:
        raise ValueError(f"{name}: {error}.") from error


def read_table(source: Any, options: ReadOptions | None = None, unused: Collection[str] = ()) -> Table:
    """Read a table as people save it, or say what makes it ambiguous.

    Parameters
    ----------
    source : path or data frame
        Delimited text (which may be gzipped), an xlsx workbook, a Parquet file, or a pandas or polars frame.
    options : ReadOptions, optional
        Overrides for what is otherwise worked out from the file.
    unused : list of str
        Columns that have no say in how the others are read.
    """
    options = options or ReadOptions()
    name, grid = _read_grid(source, options)
    if len(grid.row_numbers) == 0:
        raise ValueError(f"{name} has no rows below its header (row {grid.header_row}).")
    return Table(name, grid, options, unused)


def read_pairs(source: Any) -> tuple[list[str], list[str]]:
    """Read a table of two columns as text. Its first row is included, since it may not be a header."""
    name, grid = _read_grid(source, ReadOptions())
    start = int(len(grid.header) == 3 and not grid.header[0])  # R's row names
    if (width := len(grid.header)) - start != 2:
        raise ValueError(f"{name} has {width} columns, where two are needed.")
    left, right = ([grid.header[place], *_column_text(grid, place).to_pylist()] for place in (start, start + 1))
    return list(map(tidy, left)), list(map(tidy, right))


def read_matrix(source: Any, options: ReadOptions | None = None) -> np.ndarray:
    """Read a table of numbers, with NaN for missing values. A header and row names are optional."""
    options = options or ReadOptions()
    name, grid = _read_grid(source, options, header_optional=True)
    top, width = pa.array(grid.header, TEXT), len(grid.header)
    words = np.isin(read_row(top)[1], (Kind.TEXT, Kind.DATE)) & ~np.isin(grid.header, options.missing or ())
    numbered = width > 3 and grid.header == [str(place) for place in range(width)]  # as pandas writes
    named = words[min(1, width - 1) :].any() or numbered or not grid.header[0]
    first_is_names = not grid.header[0]
    if grid.header_row and options.header_row is None and not named:
        places = np.vstack([len(grid.cells) + np.arange(width), grid.places])
        row_numbers = np.append(grid.header_row, grid.row_numbers)
        grid = replace(grid, cells=pa.concat_arrays([grid.cells, top]), places=places, row_numbers=row_numbers)
    table = Table(name, replace(grid, header=[str(place + 1) for place in range(width)]), options)
    has_row_names = first_is_names or not (table.is_numeric("1") or table.missing(["1"]).all())
    if len(table) == 0 or width == has_row_names:
        raise ValueError(f"{name} holds no numbers.")
    return table.matrix(table.names[has_row_names:], allow_missing=True)
