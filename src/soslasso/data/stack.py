"""All the tasks' designs as one block-diagonal matrix, whose columns are copied out as they are needed."""

from collections.abc import Sequence

import numpy as np

from soslasso.data.base import Design
from soslasso.linalg.columns import Columns
from soslasso.linalg.gram import products
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import lean_kernel

# Values reserved at first. Pages that are never written cost nothing.
_RESERVE = 1 << 25
# Past this ratio of mean to spread, products with the raw column lose digits that the certificate needs.
_FRAGILE = 1e3
_ALIGN = 8  # dense columns start on cache lines, which makes their products a third faster


@lean_kernel
def _stretch(values: Floats, starts: Ints, sizes: Ints, factors: Floats) -> None:
    for at in range(len(starts)):
        for i in range(starts[at], starts[at] + sizes[at]):
            values[i] *= factors[at]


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
        self.entries = sum(design.X.size + len(design.rows) for design in self.blocks)
        self.sparse = not all(design.dense for design in designs)
        self._values, self._rows, self._used = np.empty(0), np.empty(0, np.uint32), 0
        self._start, self._size = np.empty((2, self.n_columns), np.int64)
        self._loaded = np.zeros(self.n_columns, bool)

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

    def block_of(self, ids: Ints) -> Ints:
        return self.column_edges[1:].searchsorted(ids, side="right")

    def uncopied_entries(self, ids: Ints) -> float:
        """About how many values `columns` would have to copy for these."""
        return (len(ids) - np.count_nonzero(self._loaded[ids])) * self.entries / self.n_columns

    def columns(self, ids: Ints) -> Columns:
        """The columns with these sorted numbers."""
        blocks = self.block_of(ids)
        copies = self._copies(ids, blocks)
        new = copies[~self._loaded[copies]]
        if len(new):
            new = new if copies is ids else np.unique(new)
            edges = new.searchsorted(self.column_edges).tolist()
            for block, design in enumerate(self.blocks):
                if edges[block] < edges[block + 1]:
                    self._load(design, new[edges[block] : edges[block + 1]], int(self.column_edges[block]))
            self._loaded[new] = True
        self._loaded[ids] = True
        top = self.row_edges[blocks]
        height = self.row_edges[blocks + 1] - top
        return Columns(self._values, self._rows, self._start[copies], self._size[copies], top, height)

    def _copies(self, ids: Ints, blocks: Ints) -> Ints:
        """The column that holds each one's values. A task's outputs share the first's, unless stretched."""
        if self.n_outputs == 1 or isinstance(self.stretch, np.ndarray):
            return ids
        return ids - self.column_edges[blocks] + self.column_edges[blocks - blocks % self.n_outputs]

    def _load(self, design: Design, ids: Ints, origin: int) -> None:
        features, ones = ids - origin, ids[-1] - origin == design.n_features
        sizes = np.full(len(ids), len(design.rows))
        sizes[: len(ids) - ones] = design.sizes(features[: len(ids) - ones])
        padded = (sizes + (_ALIGN - 1)) & -_ALIGN if design.dense else sizes
        ends = self._used + padded.cumsum()
        self._reserve(int(ends[-1]))
        starts = ends - padded
        self._start[ids], self._size[ids] = starts, sizes
        design.gather(features[: len(ids) - ones], starts, self._values, self._rows)
        if isinstance(self.stretch, np.ndarray):
            _stretch(self._values, starts, sizes, self.stretch[ids])
        if ones:
            self._values[starts[-1] : starts[-1] + sizes[-1]] = 1.0
        self._used = int(ends[-1] + _ALIGN - 1) & -_ALIGN

    def _reserve(self, needed: int) -> None:
        if needed + _ALIGN > len(self._values):
            capacity = max(2 * needed, min(self.entries + _ALIGN * self.n_columns, _RESERVE)) + 2 * _ALIGN
            values, rows = np.empty(capacity), np.empty(capacity if self.sparse else 0, np.uint32)
            values = values[-values.__array_interface__["data"][0] // 8 % _ALIGN :]
            if self._used:
                values[: self._used], rows[: self._used] = (self._values[: self._used], self._rows[: self._used])
            self._values, self._rows = values, rows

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
        fragile = self._fragile[self._loaded[self._fragile]]
        if len(fragile):
            columns = self.columns(fragile)
            out[:, fragile] = products(columns, fragile.searchsorted(self.column_edges), self.row_edges, vectors)
        return out
