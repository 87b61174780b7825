"""From delimited text to rows of cells."""

import re
import statistics

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from soslasso.formats.table_layout import MAX_CELLS, TEXT, RaggedRows, check_size
from soslasso.runtime.text import looks_binary

_DELIMITERS = ",;\t|"
_SAMPLE_BYTES, _LINES_SEARCHED = 2**21, 1000
_SAMPLE_LINES, _SAMPLE_LINE_LENGTH = 30, 300
_BLOCK_BYTES = 2**24
_ROW_END, _NO_DELIMITER = "\x1e", "\x1f"  # control characters that count as white space
_LINE_END = f"\n{_ROW_END}\n"


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces part the cells, and not just the words of one column."""
    # Quoted text and decimal commas say nothing about the delimiter.
    bare = [re.sub(r'"[^"]*"|(?<!\S)[+-]?\d+,\d+(?= \S| {2})|(?<=\d )[+-]?\d+,\d+$', "0", line) for line in lines]
    rows = [line.split() for line in bare if not set(line) & set(_DELIMITERS)]
    if 2 * len(rows) <= len(lines) or len(rows[0]) == 1:
        return False
    width = statistics.median_low(map(len, rows))
    return width > 2 or (width == 2 and any(re.match(r"[+-]?\.?\d", word) for word in rows[-1]))


def _choose_delimiter(sample: str, given: str | None) -> str:
    if given is not None:
        given = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
        if len(given) != 1 or given in '"\r\n':
            raise ValueError(f"the delimiter must be one character, 'tab' or 'space', not {given!r}")
        return given
    import clevercsv

    lines = [line for line in sample.split("\n", _LINES_SEARCHED) if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    lines = [line[:_SAMPLE_LINE_LENGTH] for line in lines[:_SAMPLE_LINES]]
    if _is_spaced(lines):
        return " "
    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=list(_DELIMITERS))
    if dialect is None:
        raise ValueError("its delimiter is unclear. Give --delimiter")
    return dialect.delimiter or "\t"  # none at all: one column


def _parse(lines: bytes, skip_empty: bool) -> pa.Array:
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(lines),
            pyarrow.csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=_NO_DELIMITER, newlines_in_values=True, ignore_empty_lines=skip_empty),
            pyarrow.csv.ConvertOptions(column_types={"cell": TEXT}, check_utf8=False),
        )
    except pa.ArrowInvalid:
        raise ValueError("a quotation mark is never closed") from None
    return table["cell"].combine_chunks()


def _rejoin_quoted(cells: pa.Array, ends: np.ndarray, delimiter: str) -> pa.Array:
    """Put back the delimiters and line ends that were inside quotation marks."""
    is_split = pc.match_substring(cells, "\n")
    places, split = np.flatnonzero(is_split), cells.filter(is_split)
    for place in places[np.asarray(pc.match_substring(split, _LINE_END))]:
        # A stray mark swallows the rows below it, up to the end or to the next quoted cell.
        text = cells[place].as_py()
        if place == len(cells) - 1 or (text.endswith('"') and text.count('"') % 2):
            raise ValueError(f"a quotation mark is out of place in row {np.searchsorted(ends, place) + 1}")
    joined = pc.replace_substring(pc.replace_substring(split, _LINE_END, " "), "\n", delimiter)
    return pc.replace_with_mask(cells, is_split, joined)


def split_text(data: bytes, delimiter: str | None) -> RaggedRows:
    """Split UTF-8 text into rows, which may differ in length."""
    for unseen in {"\0", _ROW_END, _NO_DELIMITER} - {delimiter}:
        data = data.replace(unseen.encode(), b"")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    sample = data[:_SAMPLE_BYTES].decode(errors="ignore")
    if not sample.strip():
        raise ValueError("it is empty")
    if delimiter is None and looks_binary(sample):
        raise ValueError("it holds control characters, so it is not a text file")
    delimiter = _choose_delimiter(sample, delimiter)
    # Arrow wants rows of one length, and is slow with many columns, so it is given one cell to a line.
    if not data.endswith(b"\n"):
        data += b"\n"
    lines = data.replace(b"\n", _LINE_END.encode()).replace(delimiter.encode(), b"\n")
    n_lines = int(np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")))
    check_size(n_lines, MAX_CELLS, "cells")
    if b'"' in lines and b' "' in lines:
        lines = re.sub(b'\n +"', b'\n"', lines)
    cells = _parse(lines, skip_empty=delimiter == " ")
    ends = np.flatnonzero(pc.equal(cells, _ROW_END))
    if len(cells) < n_lines and b'"' in lines:
        cells = _rejoin_quoted(cells, ends, delimiter)
    return RaggedRows(cells, ends, delimiter)
