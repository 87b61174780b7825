"""From a file to a grid of cells, whichever format it is in."""

import gzip
import io
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from soslasso.formats.table_frames import frame_grid
from soslasso.formats.table_layout import MAX_CELLS, TEXT, CellGrid, RaggedRows, check_size, lay_out
from soslasso.formats.table_text import split_text
from soslasso.runtime.text import decode_text

MAX_BYTES = 2_000_000_000
_SHEET_ROWS = 2**20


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


def _workbook_rows(data: bytes, sheet_name: str | None) -> RaggedRows:
    import openpyxl

    check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), MAX_BYTES, "bytes")
    cells: list[str] = []
    ends = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
        for row in _choose_sheet(sheets, sheet_name).iter_rows(values_only=True):
            cells.extend([*map(_sheet_text, row), ""])
            ends.append(len(cells) - 1)
            check_size(len(cells), MAX_CELLS, "cells")
            check_size(len(ends), _SHEET_ROWS, "rows in a sheet")
    return RaggedRows(pa.array(cells, TEXT), np.array(ends, int))


def _parquet_grid(data: bytes) -> CellGrid:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    check_size(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
    return frame_grid(file.read())


def _read_bytes(path: Path) -> bytes:
    check_size(path.stat().st_size, MAX_BYTES, "bytes")
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with gzip.open(path) as stream:
            data = stream.read(MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"it is damaged, or is not gzip ({error})") from error
    check_size(len(data), MAX_BYTES, "bytes")
    return data


def file_grid(path: Path, options: ReadOptions, header_optional: bool) -> CellGrid:
    data = _read_bytes(path)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is an old .xls or a password-protected workbook. Save it as .xlsx or CSV")
    parquet = data.startswith(b"PAR1\x15")
    if not parquet and not data.startswith(b"PK\x03\x04"):
        if options.encoding or not data.isascii():  # Arrow reads UTF-8, which ASCII already is
            data = decode_text(data, path, options.encoding).encode(errors="replace")
        return lay_out(split_text(data, options.delimiter), options.header_row, header_optional)
    try:
        if parquet:
            return _parquet_grid(data)
        return lay_out(_workbook_rows(data, options.sheet), options.header_row, header_optional)
    except Exception as error:  # damage surfaces as anything from zlib.error to KeyError
        if type(error) in (ValueError, MemoryError):
            raise
        raise ValueError(f"it is damaged, or is not {'Parquet' if parquet else 'xlsx'} ({error})") from error
