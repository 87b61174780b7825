"""One row per sample, whichever way the table is turned and however many files hold it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from soslasso.formats.labels import listing, name_key
from soslasso.formats.tables import ROW_NAMES, ReadOptions, Table, read_table
from soslasso.tabular.matching import id_column
from soslasso.tabular.roles import is_identifier, only_counts_rows


def refuse_gaps(table: Table, names: Sequence[str]) -> None:
    remedy = "Fill it in, or give --missing drop or --missing impute."
    table.refuse(table.missing(names), names, "a value is missing", remedy)


def row_labels(table: Table, positions: np.ndarray, identifier: str | None) -> dict[str, Any]:
    """The columns that say which row is which in an output: a count from 1, and the row's name."""
    name = next((name for name in (identifier, ROW_NAMES) if name and name in table), None)
    return {"row": positions + 1} | ({"id": table.texts(name)} if name else {})


def _naming_column(table: Table, words: list[str], notes: list[str]) -> str:
    """The column that names the features: the first, unless it holds measurements."""
    first = table.names[0]
    if first == ROW_NAMES or first in words:
        return first
    codes = table.values([first])
    if (codes % 1 == 0).all() and len(np.unique(codes)) == len(table):
        notes.append(f"The features are named by the numbers in the first column, {first!r}.")
        return first
    if not words:
        raise ValueError(f"{table.source} has no column of feature names, which --features-in-rows needs.")
    return words[0]


def _turned(table: Table, drop: Sequence[str], notes: list[str]) -> Table:
    dropped = {spelling for name in drop if name in table for spelling in table.spellings(name)}
    words = [name for name in table.names if name not in dropped and not table.is_numeric(name)]
    names_from = _naming_column(table, words, notes)
    # A few text columns beside many of numbers describe the features, as gene symbols do.
    without = [name for name in words if name != names_from and 2 * len(words) < len(table.names)]
    if without:
        notes.append(f"Left out as descriptions of the features, not samples: {listing(without)}.")
    return table.transpose(names_from, {*without, *dropped}, drop)


def _sample_key(name: str) -> str:
    # R turns "TCGA-01" into "TCGA.01" when it becomes a column's name.
    return name_key(name).replace("-", " ").replace(".", " ")


def _sample_column(features: Table, samples: Table) -> str:
    """The features' column of sample names. Row numbers serve only if nothing else does."""
    first, *others = features.names
    if others and only_counts_rows(features, first):
        shared = [name for name in features.distinct_names if name != first and name in samples]
        return next((name for name in [*shared, others[0]] if is_identifier(features, name)), first)
    shared = [name for name in features.distinct_names if name in samples]
    return shared[0] if shared and ROW_NAMES not in features else first


def _match_samples(features: Table, samples: Table) -> tuple[list[str], np.ndarray]:
    """The features' sample names, and for each its row among the samples, or -1."""
    column = _sample_column(features, samples)
    names = features.texts(column)
    wanted = [_sample_key(name) for name in names]
    present = set(wanted) - {""}
    keys = [_sample_key(text) for text in samples.texts(id_column(samples, present, column, _sample_key))]
    if not present.intersection(keys):
        raise ValueError(
            f"No column of {samples.source} holds the sample names of {features.source}, such as "
            f"{listing(names[:3])}. If those are features, give --features-in-rows."
        )
    for table, found in ((features, wanted), (samples, keys)):
        if repeated := [key for key, count in Counter(found).items() if count > 1 and key in present]:
            raise ValueError(f"{table.source} has more than one sample named {listing(repeated)}.")
    rows = {key: row for row, key in enumerate(keys) if key}
    return names, np.array([rows.get(key, -1) for key in wanted])


def open_table(
    source: Any,
    samples: Any,
    reading: ReadOptions,
    notes: list[str],
    features_in_rows: bool,
    drop: Sequence[str] = (),
    strict: bool = True,
) -> tuple[Table, set[str]]:
    """Read the files into one table. Also return its columns that `drop` names, which may name samples too.

    Unless `strict`, samples that the second file lacks are left out.
    """
    table, columns_to_drop = read_table(source, reading, drop), drop
    if features_in_rows:
        columns_to_drop = [name for name in drop if name not in table]
        table = _turned(table, drop, notes)
    if samples is not None:
        described = read_table(samples, replace(reading, sheet=None, header_row=None, delimiter=None), drop)
        names, rows = _match_samples(table, described)
        if unmatched := [name for name, row in zip(names, rows, strict=True) if row < 0]:
            problem = f"{described.source} has no row for {listing(unmatched)}"
            if strict:
                raise ValueError(f"{problem}. Add them, or leave them out with --missing drop.")
            notes.append(f"{problem}, so they are left out.")
        if unused := len(described) - np.count_nonzero(rows >= 0):
            notes.append(f"Rows of {described.source} that match no sample, and are not used: {unused:,}.")
        table = table.take(np.flatnonzero(rows >= 0)).join(described.take(rows[rows >= 0]))
    return table, {spelling for name in columns_to_drop for spelling in table.spellings(name)}
