"""All the tasks' designs as one block-diagonal matrix, whose columns are copied out as they are needed."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np

from soslasso.data.storage import Design
from soslasso.linalg.columns import Columns
from soslasso.linalg.gram import products
from soslasso.linalg.packed import LEVELS
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import lean_kernel

# Values reserved at first. Pages that are never written cost nothing.
_RESERVE = 1 << 25
# Past this ratio of mean to spread, products with the raw column lose digits that the certificate needs.
_FRAGILE = 1e3
_LEAST_RELEASED = 1 << 23  # values; fewer are not worth copying the working set again for
_IDLE_SHARE = 0.25  # of the working set's values, which idle copies may take beside it
_ALIGN = 8  # dense columns start on cache lines, which makes their products a third faster


@lean_kernel
def _stretch(values: Floats, starts: Ints, sizes: Ints, factors: Floats) -> None:
    for at in range(len(starts)):
        for i in range(starts[at], starts[at] + sizes[at]):
            values[i] *= factors[at]


class _Store:
    """The columns that have been copied out, end to end in one array."""

    def __init__(self, n_columns: int, entries: int, sparse: bool) -> None:
        self.values, self.rows = np.empty(0), np.empty(0, np.uint32)
        self.start, self.size = np.empty((2, n_columns), np.int64)
        self.holds = np.zeros(n_columns, bool)
        self._used, self._sparse = 0, sparse
        self._first_capacity = min(entries + _ALIGN * n_columns, _RESERVE)

    def make_room(self, ids: Ints, sizes: Ints, aligned: bool) -> Ints:
        """Give these columns their places, and return where each starts."""
        padded = (sizes + (_ALIGN - 1)) & -_ALIGN if aligned else sizes
        ends = self._used + padded.cumsum()
        if ends[-1] + _ALIGN > len(self.values):
            self._grow(max(2 * int(ends[-1]), self._first_capacity) + 2 * _ALIGN)
        starts = ends - padded
        self.start[ids], self.size[ids] = starts, sizes
        self._used = int(ends[-1] + _ALIGN - 1) & -_ALIGN
        return starts

    def clear_for(self, ids: Ints, new_values: int) -> None:
        """Start afresh if the other columns take much room, or if growing would mean holding two large arrays.

        Columns that were handed out keep the old array alive, and so stay valid.
        """
        kept = int(self.size[ids[self.holds[ids]]].sum())
        wanted = kept + new_values + _ALIGN * len(ids)
        outgrown = self._used + new_values > len(self.values) >= _RESERVE
        if outgrown or self._used - kept > max(_LEAST_RELEASED, _IDLE_SHARE * wanted):
            self.values, self.rows = np.empty(0), np.empty(0, np.uint32)
            self.holds[:], self._used = False, 0
        if not self._used and wanted > _RESERVE // 2:
            self._first_capacity = 2 * wanted

    def _grow(self, capacity: int) -> None:
        values = np.empty(capacity)
        values = values[-values.__array_interface__["data"][0] // 8 % _ALIGN :]
        values[: self._used] = self.values[: self._used]
        self.values = values
        if self._sparse:
            rows = np.empty(capacity, np.uint32)
            rows[: self._used] = self.rows[: self._used]
            self.rows = rows


class Stack:
    """A block is one task's design for one output. It ends with a column of ones if `ones`.

    Attributes
    ----------
    column_edges, row_edges : where each block starts, and where the last ends.
    stretch : a further factor on each column.
    norm : each column's weighted root mean square, centred if there is an intercept.
    """

    def __init__(self, designs: Sequence[Design], n_outputs: int, ones: bool, stretch: Floats | None) -> None:
        self.designs, self.n_outputs, self.ones = designs, n_outputs, ones
        self.blocks = [design for design in designs for _ in range(n_outputs)]
        self.column_edges = np.array([0] + [design.n_features + ones for design in self.blocks]).cumsum()
        self.row_edges = np.array([0] + [len(design.rows) for design in self.blocks]).cumsum()
        self.n_columns, self.n_rows = int(self.column_edges[-1]), int(self.row_edges[-1])
        self.intercepts = self.column_edges[1:] - 1 if ones else self.column_edges[:0]
        self.stretch = 1.0 if stretch is None else self.with_intercepts(stretch, 1.0)
        self.norm = self.per_column([design.spread * design.factor for design in self.blocks], 1.0)
        self.norm *= self.stretch
        fragile = [np.abs(design.shift) > _FRAGILE * design.spread for design in self.blocks]
        self._fragile = (self.per_column(fragile, False) & (self.norm > 0)).nonzero()[0]
        self.entries = sum(design.storage.size + len(design.rows) for design in self.blocks)
        self.sparse = not all(design.dense for design in designs)
        self._packs = np.array([design.packs for design in self.blocks]) if any(d.packs for d in designs) else None
        self._store = _Store(self.n_columns, self.entries, self.sparse)
        self._asked_for = np.zeros(self.n_columns, bool)

    def for_another_fit(self) -> Self:
        """The same matrix and copied columns. What earlier fits asked for has no say in how this one rounds."""
        stack = copy.copy(self)
        stack._asked_for = np.zeros(self.n_columns, bool)
        return stack

    def per_column(self, per_block: Sequence[np.ndarray], intercept: float) -> np.ndarray:
        """Join one array for each block's features, with `intercept` in the intercepts' places."""
        if self.ones:
            return np.concatenate([piece for values in per_block for piece in (values, [intercept])])
        return np.concatenate(per_block) if len(per_block) > 1 else per_block[0].copy()

    def with_intercepts(self, per_feature: Floats, intercept: float) -> Floats:
        """From one value for each coefficient to one for each column."""
        if not self.ones:
            return per_feature
        ends = self.intercepts - np.arange(len(self.blocks))
        return self.per_column(np.split(per_feature, ends[:-1]), intercept)

    def of_features(self, coefficients: Ints) -> Ints:
        """The columns of the coefficients with these numbers, which do not count the intercepts."""
        return np.delete(np.arange(self.n_columns), self.intercepts)[coefficients] if self.ones else coefficients

    def block_of(self, ids: Ints) -> Ints:
        return self.column_edges[1:].searchsorted(ids, side="right")

    def uncopied_entries(self, ids: Ints) -> float:
        """About how many values `columns` would have to copy for these."""
        return (len(ids) - np.count_nonzero(self._asked_for[ids])) * self.entries / self.n_columns

    def release_all_but(self, ids: Ints) -> None:
        """Let the copies of other columns go, where memory is worth it. These are about to be asked for."""
        if self.entries <= _LEAST_RELEASED:
            return
        blocks = self.block_of(ids)
        copies, first = np.unique(self._copies(ids, blocks), return_index=True)
        heights = np.diff(self.row_edges)[blocks[first][~self._store.holds[copies]]]
        density = min(self.entries / (np.diff(self.row_edges) @ np.diff(self.column_edges)), 1.0)
        self._store.clear_for(copies, int(heights.sum() * (density if self.sparse or self._packs is not None else 1.0)))

    def columns(self, ids: Ints) -> Columns:
        """The columns with these sorted numbers."""
        blocks = self.block_of(ids)
        copies = self._copies(ids, blocks)
        store = self._store
        new = copies[~store.holds[copies]]
        if len(new):
            new = new if copies is ids else np.unique(new)
            edges = new.searchsorted(self.column_edges).tolist()
            for block, design in enumerate(self.blocks):
                if edges[block] < edges[block + 1]:
                    self._load(design, new[edges[block] : edges[block + 1]], int(self.column_edges[block]))
            store.holds[new] = True
        self._asked_for[ids] = self._asked_for[copies] = True
        top = self.row_edges[blocks]
        height = self.row_edges[blocks + 1] - top
        size = store.size[copies]
        if self._packs is not None:
            size = np.where(self._packs[blocks] & (size < height), height + 1, size)
        return Columns(store.values, store.rows, store.start[copies], size, top, height)

    def _copies(self, ids: Ints, blocks: Ints) -> Ints:
        """The column that holds each one's values. A task's outputs share the first's, unless stretched."""
        if self.n_outputs == 1 or isinstance(self.stretch, np.ndarray):
            return ids
        return ids - self.column_edges[blocks] + self.column_edges[blocks - blocks % self.n_outputs]

    def _load(self, design: Design, ids: Ints, origin: int) -> None:
        features, ones = ids - origin, ids[-1] - origin == design.n_features
        sizes = np.full(len(ids), len(design.rows))
        sizes[: len(ids) - ones] = design.sizes(features[: len(ids) - ones])
        store = self._store
        starts = store.make_room(ids, sizes, design.dense)
        design.gather(features[: len(ids) - ones], starts[: len(ids) - ones], store.values, store.rows)
        if isinstance(self.stretch, np.ndarray):
            numbers = np.where(sizes < len(design.rows), LEVELS, sizes) if design.packs else sizes
            _stretch(store.values, starts, numbers, self.stretch[ids])
        if ones:
            store.values[starts[-1] : starts[-1] + sizes[-1]] = 1.0

    def correlate(self, vectors: Floats) -> Floats:
        """The products of `vectors`, one to a row, with every column."""
        count, K = len(vectors), self.n_outputs
        out = np.empty((count, self.n_columns))
        for task, design in enumerate(self.designs):
            first, last = task * K, (task + 1) * K
            own = vectors[:, self.row_edges[first] : self.row_edges[last]].reshape(count * K, -1)
            place = out[:, self.column_edges[first] : self.column_edges[last]]
            found = place if K == 1 else np.empty((count * K, design.n_features + self.ones))
            design.correlate(own, found[:, : design.n_features])
            if self.ones:
                found[:, -1] = own.sum(axis=1)
            if K > 1:
                place[:] = found.reshape(count, -1)
        if isinstance(self.stretch, np.ndarray):
            out *= self.stretch
        fragile = self._fragile[self._asked_for[self._fragile]]
        if len(fragile):
            columns = self.columns(fragile)
            out[:, fragile] = products(columns, fragile.searchsorted(self.column_edges), self.row_edges, vectors)
        return out
