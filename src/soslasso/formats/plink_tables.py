"""PLINK's phenotype and covariate files, and any other table of people."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from soslasso.formats.table_cells import USUAL_MISSING
from soslasso.formats.table_files import MAX_BYTES
from soslasso.formats.table_layout import lay_out
from soslasso.formats.table_text import split_text
from soslasso.formats.tables import ReadOptions, Table, read_table
from soslasso.runtime.text import decode_text

MISSING_CODE = "-9"
_NOT_PLAIN = (".xlsx", ".xls", ".parquet", ".gz", ".csv")


def _spaced_rows(source: Any, options: ReadOptions) -> list[list[str]]:
    """The words of each line, if any run of tabs and spaces parts the cells, as it does for PLINK."""
    if not isinstance(source, str | os.PathLike) or options.delimiter or options.header_row:
        return []
    path = Path(source)
    if path.suffix.lower() in _NOT_PLAIN or path.stat().st_size > MAX_BYTES:
        return []
    try:
        rows = [line.split() for line in decode_text(path.read_bytes(), path, options.encoding).splitlines()]
    except ValueError:  # for the usual reader to explain
        return []
    rows = [[] if row and row[0].startswith("##") else row for row in rows]
    return rows if len(widths := set(map(len, rows)) - {0}) == 1 and min(widths) > 1 else []


def read_people_table(source: Any, options: ReadOptions, ids: Collection[str], stem: str) -> Table:
    """Read a table in which -9 is missing too, unless the options say what is.

    A file that starts with a family's id and one of `ids` has no header. Its columns are FID, IID, `stem`1, and so on.
    """
    options = replace(options, missing=options.missing or (*USUAL_MISSING, MISSING_CODE))
    rows = _spaced_rows(source, options)
    top = next((at for at, row in enumerate(rows) if row), None)
    if top is None:
        return read_table(source, options)
    if is_named := rows[top][0].lstrip("#").upper() in ("FID", "IID"):
        rows[top][0] = rows[top][0].lstrip("#")
    elif rows[top][1] in ids:
        rows.insert(top, ["FID", "IID", *(f"{stem}{at + 1}" for at in range(len(rows[top]) - 2))])
    else:
        return read_table(source, options)
    try:
        grid = lay_out(split_text("\n".join(map(" ".join, rows)).encode(), " "), top + 1)
    except ValueError as error:
        raise ValueError(f"{source}: {error}.") from error
    return Table(str(source), replace(grid, row_numbers=grid.row_numbers - (not is_named)), options)
