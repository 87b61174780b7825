"""The one reader of users' tables: CSV, TSV, xlsx, Parquet and data frames."""

import copy
import difflib
import os
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soslasso.formats.dates import count_days
from soslasso.formats.labels import NameIndex, label_key, listing, tidy
from soslasso.formats.table_cells import Cell, read_cells, read_row
from soslasso.formats.table_files import ReadOptions, file_grid
from soslasso.formats.table_frames import frame_grid
from soslasso.formats.table_layout import TEXT, CellGrid

ROW_NAMES = "row names"
_PLACES_SHOWN = 5
_FEW_MEASUREMENTS = 5


@dataclass(frozen=True)
class Factor:
    """A column of labels, as positions among its `levels`, with -1 where a label is missing."""

    name: str
    levels: tuple[str, ...]
    codes: np.ndarray

    def labels(self) -> np.ndarray:
        # Fixed-width strings would give every row the room of the longest.
        is_short = all(len(level) <= 100 for level in self.levels)
        return np.array([*self.levels, ""], dtype=str if is_short else object)[self.codes]


class Table:
    """Named columns, read as numbers or labels on request. Errors give the file, the row and the column.

    Attributes
    ----------
    source : str
        The file's path.
    names, own_names : list of str
        The columns, with and without any that `join` added. An unnamed first one is called "row names".
    """

    def __init__(
        self, source: str, grid: CellGrid, options: ReadOptions, unused: Collection[str] = (), transposed: bool = False
    ) -> None:
        self.source, self._options, self._transposed = source, options, transposed
        self.names = self.own_names = [
            tidy(name) or (f"column {place + 1}" if place else ROW_NAMES) for place, name in enumerate(grid.header)
        ]
        self._index, self._grid = NameIndex(self.names), grid
        self._sources, self._row_numbers = [source], grid.row_numbers[:, None]  # an entry or column for each file
        self._cells, self._places = grid.cells, grid.places
        self._categories = {self.names[place]: levels for place, levels in grid.categories.items()}
        heeded = np.ones(len(self.names), bool)
        heeded[[place for name in unused for place in self._index.places(name)]] = False
        self._values, self._kinds = _read_values(grid, heeded, options)
        self._is_numeric = _mostly_numbers(self._values, self._kinds)
        self._is_numeric[list(grid.categories)] = False
        self._kinds[(self._kinds == Cell.DASH) & self._is_numeric] = Cell.MISSING

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, name: str) -> bool:
        return bool(self._index.places(name))

    @property
    def row_numbers(self) -> np.ndarray:
        """Each row's number as a spreadsheet shows it."""
        return self._row_numbers[:, 0]

    @property
    def distinct_names(self) -> list[str]:
        """The names that only one column has."""
        return [name for name, places in self._index.exact.items() if len(places) == 1]

    def _place(self, name: str) -> int:
        places = self._index.places(name)
        if len(places) > 1:
            what = "rows" if self._transposed else "columns"
            raise ValueError(f"{self.source}: {len(places)} {what} are named {name!r}. Rename all but one.")
        if not places:
            close = difflib.get_close_matches(name, self.names, n=1)
            offered = self.names[len(self.own_names) :] or self.names
            hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listing(offered)}."
            if len(self.names) == 1:
                hint = f"Its one column is {listing(self.names)}. Is the delimiter unusual (--delimiter)?"
            raise ValueError(f"{self._sources[-1]} has no column {name!r}. {hint}")
        return places[0]

    def spellings(self, name: str) -> list[str]:
        """The table's own spelling of every column that goes by this name."""
        return [self.names[place] for place in self._index.places(name)] or [self.resolve(name)]

    def resolve(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        return self.names[self._place(name)]

    def is_numeric(self, name: str) -> bool:
        """Whether a column is one of numbers, though it may hold stray words."""
        return bool(self._is_numeric[self._place(name)])

    def is_date(self, name: str) -> bool:
        """Whether most of a column's different values are dates."""
        place = self._place(name)
        if self._is_numeric[place] or not (dates := self._kinds[:, place] == Cell.DATE).any():
            return False
        column = self.cells(name)
        return len(column.filter(dates).unique()) >= len(column.filter(~dates).drop_null().unique())

    def missing(self, names: Sequence[str]) -> np.ndarray:
        """Which cells are missing, as rows x columns."""
        return self._kinds.take([self._place(name) for name in names], axis=1) == Cell.MISSING

    def _file_of(self, name: str) -> int:
        return int(self._place(name) >= len(self.own_names))

    def locate(self, row: int, name: str) -> str:
        """Say where a cell is in its file."""
        if self._transposed and self._file_of(name) == 0:
            return f"row {name!r}, column {self._text(0, [row])[0].as_py()!r}"
        return f"row {self._row_numbers[row, self._file_of(name)]}, column {name!r}"

    def refuse(self, mask: np.ndarray, names: Sequence[str], problem: str, remedy: str = "") -> None:
        """If `mask` (rows x `names`) has true cells, raise an error that places and shows the first few."""
        if not mask.any():
            return
        rows, columns = np.divmod(np.flatnonzero(mask), len(names))
        file, places = self._file_of(names[columns[0]]), []
        for row, column in zip(rows[:_PLACES_SHOWN], columns, strict=False):
            if self._file_of(name := names[column]) == file:
                text = self._text(self._place(name), [row])[0].as_py()
                places.append(self.locate(row, name) + (f" ({text[:40]!r})" if text else ""))
        if len(rows) > len(places):
            places.append(f"and {len(rows) - len(places):,} more")
        raise ValueError(f"{self._sources[file]}: {problem} at {'; '.join(places)}. {remedy}".strip())

    def matrix(self, names: Sequence[str], allow_missing: bool = False, remedy: str = "") -> np.ndarray:
        """Columns of numbers, as float64 rows x columns, with NaN for missing values if they are allowed.

        `remedy` is the advice for a cell that holds something else.
        """
        places = [self._place(name) for name in names]
        kinds = self._kinds.take(places, axis=1)
        if kinds.any():
            which_mark = "Say which mark is the decimal one with --decimal."
            self.refuse(kinds == Cell.AMBIGUOUS, names, "a number could be read two ways", which_mark)
            self.refuse(kinds >= Cell.TEXT, names, "a number is needed", remedy)
            if not allow_missing:
                self.refuse(kinds != Cell.NUMBER, names, "a value is missing")
        return self._values.take(places, axis=1, mode="clip")  # quicker, and places are in range

    def values(self, names: Sequence[str], rows: slice = slice(None)) -> np.ndarray:
        """Like `matrix`, but with NaN for whatever is not a number."""
        return self._values[rows].take([self._place(name) for name in names], axis=1)

    def numbers(self, name: str, allow_missing: bool = False) -> np.ndarray:
        """One column of numbers."""
        return self.matrix([name], allow_missing)[:, 0]

    def _text(self, place: int, rows: list[int] | slice = slice(None)) -> pa.Array:
        places, numbers = self._places[rows, place], self._values[rows, place]
        text = self._cells.take(pa.array(places, mask=places < 0))
        if not text.null_count:
            return text
        whole = (numbers == np.round(numbers)) & (np.abs(numbers) < 2**63)  # which must not get an exponent
        integers = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole)
        return pc.coalesce(text, integers.cast(TEXT), pa.array(numbers, from_pandas=True).cast(TEXT), "")

    def texts(self, name: str) -> list[str]:
        """One column's cells as they are written."""
        return [tidy(text) for text in self._text(self._place(name)).to_pylist()]

    def cells(self, name: str) -> pa.Array:
        """One column's text, which is null where a value is missing."""
        return pc.if_else(self.missing([name])[:, 0], None, self._text(self._place(name)))

    def days(self, name: str) -> np.ndarray:
        """One column of dates, as days since 1970, with NaN for missing values."""
        place = self._place(name)
        encoded, kinds = self._text(place).dictionary_encode(), self._kinds[:, place]
        days = count_days(encoded.dictionary.to_pylist())[encoded.indices]
        days[kinds != Cell.DATE] = np.nan
        unread = np.isnan(days) & (kinds != Cell.MISSING)
        self.refuse(unread, [name], "a date is unclear", "Write it as year-month-day, such as 2024-01-31.")
        return days

    def factor(self, name: str) -> Factor:
        """One column of labels, in the order that a categorical declares, or by value, or regardless of case.

        Spellings of one label (see `label_key`) all become the commonest of them.
        """
        name, encoded = self.resolve(name), self.cells(name).dictionary_encode()
        codes, texts = np.asarray(encoded.indices.fill_null(-1)), encoded.dictionary.to_pylist()
        values = np.empty(len(texts) + 1)
        values[codes] = self._values[:, self._place(name)]
        spellings = [_spell(tidy(text), value) for text, value in zip(texts, values, strict=False)]
        chosen: dict[str, str] = {}
        label_of = {}
        for code in np.argsort(-np.bincount(codes + 1)[1:], kind="stable"):
            key = label_key(spellings[code], self._options.keep_case)
            label_of[texts[code]] = chosen.setdefault(key, spellings[code])
        labels = [label_of[text] for text in texts]
        if merged := [f"{own!r} as {label!r}" for own, label in zip(spellings, labels, strict=True) if own != label]:
            source = self._sources[self._file_of(name)]
            warnings.warn(f"{source}, column {name!r}: read {', '.join(merged[:5])}.", stacklevel=2)
        declared = [label_of[text] for text in self._categories.get(name, ()) if text in label_of]
        code_of = {label: code for code, label in enumerate(dict.fromkeys([*declared, *_in_order(labels)]))}
        return Factor(name, tuple(code_of), np.array([*map(code_of.get, labels), -1])[codes])

    def labels(self, name: str, allow_missing: bool = False) -> np.ndarray:
        """A `factor` as strings, with "" for missing values if they are allowed."""
        if not allow_missing:
            self.refuse(self.missing([name]), [name], "a value is missing")
        return self.factor(name).labels()

    def take(self, rows: np.ndarray) -> "Table":
        """The table of these rows, which keep their numbers."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        part = copy.copy(self)
        part._places, part._values, part._kinds = self._places[rows], self._values[rows], self._kinds[rows]
        part._row_numbers = self._row_numbers[rows]
        return part

    def join(self, other: "Table") -> "Table":
        """With the columns that another table of the same rows adds."""
        added = [place for place, name in enumerate(other.names) if name not in self._index.exact]
        both, moved = copy.copy(self), np.where(other._places < 0, -1, other._places + len(self._cells))
        both.names = self.names + [other.names[place] for place in added]
        both._index, both._categories = NameIndex(both.names), other._categories | self._categories
        both._sources = [self.source, other.source]
        both._row_numbers = np.hstack([self._row_numbers, other._row_numbers])
        both._cells = pa.concat_arrays([self._cells, other._cells])
        both._places = np.hstack([self._places, moved[:, added]])
        both._values = np.hstack([self._values, other._values[:, added]])
        both._kinds = np.hstack([self._kinds, other._kinds[:, added]])
        both._is_numeric = np.hstack([self._is_numeric, other._is_numeric[added]])
        return both

    def transpose(self, names_from: str, without: Collection[str] = (), unused: Collection[str] = ()) -> "Table":
        """Swap the rows and columns of a whole table: one column gives the names, and the header the row names."""
        kept = np.flatnonzero([name != names_from and name not in without for name in self.names])
        if len(kept) == 0:
            raise ValueError(f"{self.source} has only one column, so its features cannot be in rows.")
        grid = self._grid
        turned = CellGrid(
            header=["", *self._text(self._place(names_from)).to_pylist()],
            cells=pa.concat_arrays([grid.cells, pa.array(grid.header, TEXT)]),
            places=np.column_stack([len(grid.cells) + kept, grid.places[:, kept].T]),
            row_numbers=kept + 1,
            header_row=1,
            stored=None if grid.stored is None else np.column_stack([kept * np.nan, grid.stored[:, kept].T]),
            delimiter=grid.delimiter,
        )
        return Table(self.source, turned, self._options, unused, transposed=True)


def _read_values(grid: CellGrid, heeded: np.ndarray, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value (NaN unless it is a number) and its `Cell`, as rows x columns."""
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
    kinds[np.isinf(values)] = Cell.ALMOST
    if options.missing:  # such as -999, which a column of decimals holds as -999.0
        kinds[np.isin(values, read_row(pa.array(options.missing, TEXT))[0])] = Cell.MISSING
    values[kinds != Cell.NUMBER] = np.nan
    return values, kinds


def _mostly_numbers(values: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Stray words do not make a column categorical: they are errors when its numbers are asked for."""
    filled = np.count_nonzero((kinds != Cell.MISSING) & (kinds != Cell.DASH), axis=0)
    words = np.count_nonzero((kinds == Cell.TEXT) | (kinds == Cell.DATE), axis=0)
    numeric = (filled > 0) & (2 * words <= filled)
    # Bands such as <25, 25-29 and >29 have no plain number among them.
    numeric &= (10 * words < filled) | ((kinds == Cell.NUMBER) | (kinds == Cell.AMBIGUOUS)).any(axis=0)
    # Nor do many words, such as "below limit", among values that are plainly measurements.
    numeric[~numeric] = (values[:, ~numeric] % 1 > 0).sum(axis=0) >= _FEW_MEASUREMENTS
    return numeric


def _spell(text: str, value: float) -> str:
    """One spelling for a number. Codes such as 007 and 1E5 (a plate's well) stay as they are."""
    if np.isnan(value) or text.isalnum():
        return text
    return repr(float(value)).removesuffix(".0")


def _in_order(labels: list[str]) -> list[str]:
    try:
        return sorted(labels, key=lambda label: (float(label), label))
    except ValueError:
        return sorted(labels, key=lambda label: (label_key(label), label))


def _read_grid(source: Any, options: ReadOptions, header_optional: bool = False) -> tuple[str, CellGrid]:
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else "data frame"
    try:
        if options.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {options.decimal!r}")
        return name, file_grid(Path(source), options, header_optional) if is_path else frame_grid(source)
    except ValueError as error:
        raise ValueError(f"{name}: {error}.") from error


def read_table(
    source: Any, options: ReadOptions | None = None, unused: Collection[str] = (), name: str | None = None
) -> Table:
    """Read a table as people save it, or say what makes it ambiguous.

    Parameters
    ----------
    source : path or data frame
        Delimited text (which may be gzipped), an xlsx workbook, a Parquet file, or a pandas or polars frame.
    options : ReadOptions, optional
        Overrides for what is otherwise worked out from the file.
    unused : list of str
        Columns that have no say in how the others are read.
    name : str, optional
        What messages call it.
    """
    options = options or ReadOptions()
    own_name, grid = _read_grid(source, options)
    name = name or own_name
    if len(grid.row_numbers) == 0:
        raise ValueError(f"{name} has no rows below its header (row {grid.header_row}).")
    return Table(name, grid, options, unused)


def read_pairs(source: Any) -> tuple[list[str], list[str]]:
    """Read a table of two columns as text. Its first row is included, since it may not be a header."""
    name, grid = _read_grid(source, ReadOptions())
    start = int(len(grid.header) == 3 and not grid.header[0])  # R's row names
    if (width := len(grid.header)) - start != 2:
        raise ValueError(f"{name} has {width} columns, where two are needed.")
    table = Table(name, replace(grid, header=list(map(str, range(width)))), ReadOptions())
    left, right = ([tidy(grid.header[place]), *table.texts(str(place))] for place in (start, start + 1))
    return left, right


def read_number_table(source: Any, options: ReadOptions | None = None) -> np.ndarray:
    """Read a table of numbers, with NaN for missing values. A header and row names are optional."""
    options = options or ReadOptions()
    name, grid = _read_grid(source, options, header_optional=True)
    top, width = pa.array(grid.header, TEXT), len(grid.header)
    words = np.isin(read_row(top)[1], (Cell.TEXT, Cell.DATE)) & ~np.isin(grid.header, options.missing or ())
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
