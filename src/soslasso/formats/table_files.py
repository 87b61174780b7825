"""From a file's bytes to rows of text, whichever format it is in."""

import csv
import gzip
import io
import itertools
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soslasso.runtime.text import open_text

MAX_BYTES = 2_000_000_000
MAX_CELLS = 250_000_000
TEXT = pa.large_string()

_DELIMITERS = ",;\t|"
_DIALECT_SAMPLE = 10_000
_SHEET_ROWS = 2**20
_BATCH_CELLS = 200_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. What is left as None is worked out from the file.

    Parameters
    ----------
    encoding : str, optional
        Such as ``"cp1251"``.
    delimiter : str, optional
        One character, or ``"tab"`` or ``"space"``.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as 1,234 that could be read two ways.
    sheet : str, optional
        The sheet of a workbook.
    header_row : int, optional
        The row that holds the column names, counting from 1.
    missing : tuple of str, optional
        The words that mean a missing value, in place of the usual ones. An empty cell always does.
    keep_case : bool
        Whether labels that differ only in case are different labels.
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    missing: tuple[str, ...] | None = None
    keep_case: bool = False

    def __post_init__(self) -> None:
        if self.missing is not None:
            object.__setattr__(self, "missing", tuple(map(str, np.atleast_1d(np.array(self.missing, object)))))


@dataclass(frozen=True)
class Rows:
    """Trimmed cells, row after row. `delimiter` is None unless they came from delimited text.

    `categorical` names the columns that a typed source declares to be so.
    """

    cells: pa.Array
    lengths: np.ndarray
    delimiter: str | None = None
    categorical: tuple[str, ...] = ()


def check_size(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise ValueError(f"it holds more than {limit:,} {unit}, which is the limit for a table")


def _pack(rows: list[list[str]]) -> pa.Array:
    return pa.array(rows, pa.large_list(TEXT))


def _gather(rows: Iterator[Any], delimiter: str | None = None, pack: Callable[[list], pa.Array] = _pack) -> Rows:
    """Pack rows a batch at a time, since Python's strings take ten times the room of Arrow's."""
    chunks, lengths, total, batch_rows = [], [], 0, 10
    while batch := list(itertools.islice(rows, batch_rows)):
        packed = pack(batch)
        chunks.append(pc.utf8_trim_whitespace(packed.values))
        lengths.append(np.diff(packed.offsets))
        size = len(packed.values) + len(batch)
        total += size
        check_size(total, MAX_CELLS, "cells")
        batch_rows = min(2 * batch_rows, 1 + _BATCH_CELLS * len(batch) // size)
    if not chunks:
        raise ValueError("it is empty")
    return Rows(pa.concat_arrays(chunks), np.concatenate(lengths, dtype=np.int64), delimiter)


def _delimiter(sample: str, given: str | None, candidates: str) -> str:
    if given is None:
        import clevercsv

        dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=list(candidates))
        if dialect is None:
            raise ValueError("its delimiter is unclear. Give --delimiter")
        return dialect.delimiter or "\t"  # none at all: one column
    given = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
    if len(given) != 1 or given in '"\r\n':
        raise ValueError(f"the delimiter must be one character, 'tab' or 'space', not {given!r}")
    return given


def _text_rows(data: bytes, options: ReadOptions, source: str, spaces: bool) -> Rows:
    text = open_text(data, source, options.encoding)
    try:
        sample = text.read(_DIALECT_SAMPLE)
        if not sample.strip():
            raise ValueError("it is empty")
        delimiter = _delimiter(sample, options.delimiter, _DELIMITERS + " " * spaces)
        check_size(data.count(delimiter.encode()) + data.count(b"\n"), MAX_CELLS, "cells")
        text.seek(0)
        text.read(sample.startswith("\ufeff"))
        if b'"' not in data and delimiter != " ":  # with nothing quoted, Arrow splits lines much faster
            return _gather(text, delimiter, lambda lines: pc.split_pattern(pa.array(lines, TEXT), delimiter))
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
        return _gather(reader, delimiter)
    except UnicodeError:
        raise ValueError(f"it is not {text.encoding} text. Give its encoding with --encoding") from None
    except csv.Error as error:
        raise ValueError(f"a quotation mark is out of place at or above line {reader.line_num} ({error})") from None


def _sheet_text(value: Any) -> str:
    # An exponent marks a stored number, which must not be taken for 1.234 with a thousands point.
    text = "" if value is None else str(value)
    return f"{text}e0" if isinstance(value, float) and text[-4:-3] == "." else text


def _holds_table(sheet: Any) -> bool:
    top = sheet.iter_rows(max_row=100, values_only=True)
    return sum(len(row) - row.count(None) > 1 for row in top) > 1


def _choose_sheet(sheets: list[Any], name: str | None) -> Any:
    if name is not None:
        chosen = [sheet for sheet in sheets if sheet.title.strip().casefold() == name.strip().casefold()]
    else:
        sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        chosen = list(filter(_holds_table, sheets)) or sheets if len(sheets) > 1 else sheets
    if len(chosen) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in chosen or sheets)
        raise ValueError(f"choose one of its sheets with --sheet: {titles}")
    return chosen[0]


def _workbook_rows(data: bytes, sheet_name: str | None) -> Rows:
    import openpyxl

    check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), MAX_BYTES, "bytes")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
        rows = _choose_sheet(sheets, sheet_name).iter_rows(values_only=True)
        gathered = _gather([_sheet_text(value) for value in row] for row in itertools.islice(rows, _SHEET_ROWS + 1))
    check_size(len(gathered.lengths), _SHEET_ROWS, "rows in a sheet")
    return gathered


def typed_rows(names: Iterable[str], columns: Iterable[Any], categorical: Iterable[str]) -> Rows:
    """Rows from Arrow columns. A number's text has every digit, so nothing is rounded."""
    names, texts = list(names), []
    for name, column in zip(names, columns, strict=True):
        try:
            exact = column.cast(pa.float64()) if pa.types.is_floating(column.type) else column
            texts.extend(pa.chunked_array(exact.cast(TEXT)).chunks)
        except pa.ArrowException:
            raise ValueError(f"column {name!r} holds {column.type}, which is neither numbers nor text") from None
    if not names:
        raise ValueError("it is empty")
    by_column = pa.chunked_array(texts, TEXT).combine_chunks()
    order = np.arange(len(by_column)).reshape(len(names), -1).T
    cells = pa.concat_arrays([pa.array(names, TEXT), by_column.take(order.ravel()).fill_null("")])
    return Rows(pc.utf8_trim_whitespace(cells), np.full(len(order) + 1, len(names)), None, tuple(categorical))


def _parquet_rows(data: bytes) -> Rows:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    check_size(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
    table = file.read()
    # Parquet keeps a categorical of numbers as plain numbers, and pandas notes its type beside them.
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    categorical = (column["field_name"] for column in described if column["pandas_type"] == "categorical")
    return typed_rows(table.column_names, table.columns, categorical)


def read_rows(path: Path, options: ReadOptions, spaces: bool = False) -> tuple[Rows, bool]:
    """Return a file's rows, and whether the format itself says which is the header and what is a number.

    With `spaces`, a space may be the delimiter, which is safe only where no cell holds words.
    """
    check_size(path.stat().st_size, MAX_BYTES, "bytes")
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        data = _read_all(stream)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is an old .xls or a password-protected workbook. Save it as .xlsx or CSV")
    parquet = data.startswith(b"PAR1\x15")
    if not parquet and not data.startswith(b"PK\x03\x04"):
        return _text_rows(data, options, str(path), spaces), False
    try:
        return (_parquet_rows(data) if parquet else _workbook_rows(data, options.sheet)), parquet
    except Exception as error:  # damage surfaces as anything from zlib.error to KeyError
        if type(error) in (ValueError, MemoryError):
            raise
        raise ValueError(f"it is damaged, or is not {'Parquet' if parquet else 'xlsx'} ({error})") from error


def _read_all(stream: Any) -> bytes:
    data = io.BytesIO()
    try:
        while block := stream.read(1 << 24):
            data.write(block)
            check_size(data.tell(), MAX_BYTES, "bytes")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"it is damaged, or is not gzip ({error})") from error
    return data.getvalue()
