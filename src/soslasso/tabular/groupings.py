"""The ways to group a table's rows that could be by subject: by a column, or by a part of its values."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soslasso.formats.tables import Table

_FEWEST_SUBJECTS = 5
_LARGEST_SUBJECT = 0.4  # of the rows
_MOST_NUMERIC_COLUMNS = 50
_TOP_ROWS = 30
# What may stand before and after the subject in an id such as V2-P01, P01_a or P01V2.
_LETTERS, _WORD, _BREAK = r"[^[:punct:]\s\d]+", r"[^[:punct:]\s]+", r"[[:punct:]\s]+"
_BEFORE = (rf"^{_LETTERS}\d+", *(f"^({_WORD}{_BREAK}){{{count}}}" for count in (1, 2)))
_AFTER = (rf"(\d+|{_LETTERS})$", rf"{_LETTERS}\d+$", *(f"({_BREAK}{_WORD}){{{count}}}$" for count in (1, 2, 3, 4)))
# Replicate 2 of subject 101 as 1012, 10102, 101.2 or 101.02: what makes it whole, what then parts the two,
# and a bound on the replicate, which the last digits of a measurement would pass.
_REPLICATE_DIGITS = ((1, 10, 8), (1, 100, 50), (10, 10, 8), (100, 100, 50))


class Grouping(NamedTuple):
    """A column, less the text that matches the pattern `cut`, or less the remainder from a `divisor`."""

    column: str
    cut: str = ""
    divisor: float = 0

    @property
    def is_part(self) -> bool:
        return bool(self.cut or self.divisor)

    def codes(self, table: Table) -> np.ndarray:
        """Each row's group, or -1 for a blank. Groups of numbers are in the order of their values."""
        if table.is_numeric(self.column):
            values = table.values([self.column])[:, 0]
            values = values // self.divisor if self.divisor else values
            return np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])
        labels = pc.utf8_lower(table.cells(self.column))
        labels = pc.replace_substring_regex(labels, self.cut, "") if self.cut else labels
        return np.asarray(labels.dictionary_encode().indices.fill_null(-1), int)


def group_sizes(codes: np.ndarray) -> np.ndarray:
    return np.bincount(codes[codes >= 0])


def _repeating_numbers(table: Table, names: list[str], target: np.ndarray) -> list[str]:
    """The columns of whole numbers that repeat, starting with those whose repeats agree most in the target."""
    names = list(itertools.compress(names, ~(table.values(names, slice(_TOP_ROWS)) % 1 > 0).any(axis=0)))
    values = table.values(names)
    is_wide = np.fmax.reduce(values) - np.fmin.reduce(values) + 1 >= _FEWEST_SUBJECTS  # genotypes need no sorting
    names, values = list(itertools.compress(names, is_wide)), values[:, is_wide]
    order = np.argsort(values, axis=0, kind="stable")
    steps = np.diff(np.take_along_axis(values, order, axis=0), axis=0)
    ties, rises = steps == 0, steps > 0
    fewest_pairs = np.minimum(ties.sum(axis=0), rises.sum(axis=0) + 1)
    usable = np.flatnonzero((fewest_pairs >= _FEWEST_SUBJECTS) & ~(steps % 1 > 0).any(axis=0))
    jumps = np.diff(target[order[:, usable]], axis=0) ** 2
    within, between = (np.mean(jumps, axis=0, where=pairs[:, usable]) for pairs in (ties, rises))
    best = np.argsort((within - between) * np.sqrt(fewest_pairs[usable]))
    return [names[place] for place in usable[best]]


def _parts_of_numbers(table: Table, names: list[str]) -> Iterator[Grouping]:
    top = np.nan_to_num(table.values(names, slice(_TOP_ROWS)))
    for scale, base, last in _REPLICATE_DIGITS:
        scaled = (top * scale).round(6)
        for place in np.flatnonzero(((scaled % base <= last) & (scaled % 1 == 0)).all(axis=0)):
            values = (table.values([names[place]])[:, 0] * scale).round(6)
            if len(np.unique(values)) == len(values) and np.nanmax(values % base) <= last:
                yield Grouping(names[place], divisor=base / scale)


def _occurs(pattern: str, labels: pa.Array) -> bool:
    return bool(np.any(pc.match_substring_regex(labels, pattern)))


def _parts_of_labels(table: Table, name: str) -> Iterator[Grouping]:
    labels = table.cells(name).drop_null().unique()
    if len(labels) >= 2 * _FEWEST_SUBJECTS and not table.is_date(name):
        before, after = ([end for end in ends if _occurs(end, labels[:_TOP_ROWS])] for ends in (_BEFORE, _AFTER))
        for cut in (*before, *after, *map("|".join, itertools.product(before, after))):
            yield Grouping(name, cut)


def possible_groupings(table: Table, names: list[str], target: np.ndarray) -> tuple[dict[Grouping, np.ndarray], int]:
    """The different ways in which these columns make several groups, none of them large, with their codes.

    Of many columns of numbers, only the likeliest are taken. Also return how many ways there are with the others.
    """
    numeric = list(filter(table.is_numeric, names))
    repeating = _repeating_numbers(table, numeric, target)
    groupings = [*map(Grouping, repeating[:_MOST_NUMERIC_COLUMNS]), *_parts_of_numbers(table, numeric)]
    for name in sorted(set(names).difference(numeric)):
        groupings += [Grouping(name), *_parts_of_labels(table, name)]
    distinct: dict[tuple[str, bytes], tuple[Grouping, np.ndarray]] = {}
    for grouping in groupings:
        sizes = group_sizes(codes := grouping.codes(table))
        n_repeats = sizes.sum() - len(sizes)
        if min(len(sizes), n_repeats) >= _FEWEST_SUBJECTS and sizes.max() <= _LARGEST_SUBJECT * sizes.sum():
            distinct.setdefault((grouping.column, codes.tobytes()), (grouping, codes))
    return dict(distinct.values()), len(distinct) + len(repeating[_MOST_NUMERIC_COLUMNS:])
