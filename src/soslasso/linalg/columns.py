"""The working columns, and their products with vectors over all the tasks' rows end to end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soslasso.linalg.packed import packed_add, packed_dot, packed_moments
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, lean_kernel, unsigned, variable


class Columns(NamedTuple):
    """Column j is values[start[j]:][:size[j]], within the `height[j]` rows from `top[j]` on.

    It is dense if its size is its height. Otherwise `rows`, beside `values`, counts its rows from the top.
    A size above the height marks a column that is `packed`, and costs about as much as a dense one.
    """

    values: Floats
    rows: NDArray[np.uint32]
    start: Ints
    size: Ints
    top: Ints
    height: Ints


@inline_kernel
def dot(columns: Columns, j: int, vector: Floats) -> float:
    values, rows = columns.values, columns.rows
    start, top, size = unsigned(columns.start[j]), unsigned(columns.top[j]), unsigned(columns.size[j])
    total = 0.0
    if columns.size[j] == columns.height[j]:
        for i in range(size):
            total += values[start + i] * vector[top + i]
    elif columns.size[j] > columns.height[j]:
        total = packed_dot(values, columns.start[j], columns.height[j], vector, columns.top[j])
    else:
        for i in range(size):
            total += values[start + i] * vector[top + rows[start + i]]
    return total


@inline_kernel
def add(columns: Columns, j: int, amount: float, vector: Floats) -> None:
    """vector += amount * column j."""
    values, rows = columns.values, columns.rows
    start, top, size = unsigned(columns.start[j]), unsigned(columns.top[j]), unsigned(columns.size[j])
    if columns.size[j] == columns.height[j]:
        for i in range(size):
            vector[top + i] += amount * values[start + i]
    elif columns.size[j] > columns.height[j]:
        packed_add(values, columns.start[j], columns.height[j], amount, vector, variable(-1), vector, columns.top[j])
    else:
        for i in range(size):
            vector[top + rows[start + i]] += amount * values[start + i]


@inline_kernel
def add_weighted(columns: Columns, j: int, amount: float, weight: Floats, vector: Floats) -> None:
    """vector += amount * weight * column j."""
    values, rows = columns.values, columns.rows
    start, top, size = unsigned(columns.start[j]), unsigned(columns.top[j]), unsigned(columns.size[j])
    if columns.size[j] == columns.height[j]:
        for i in range(size):
            vector[top + i] += amount * weight[top + i] * values[start + i]
    elif columns.size[j] > columns.height[j]:
        packed_add(values, columns.start[j], columns.height[j], amount, weight, columns.top[j], vector, columns.top[j])
    else:
        for i in range(size):
            row = top + rows[start + i]
            vector[row] += amount * weight[row] * values[start + i]


@inline_kernel
def add_then_dot(columns: Columns, j: int, amount: float, weight: Floats, vector: Floats, k: int) -> float:
    """`add_weighted` with column j, then `dot` with column k. One pass lets the reading of k overlap the rest."""
    size, values = columns.size, columns.values
    if amount != 0 and columns.top[j] == columns.top[k] and size[j] == size[k] == columns.height[k]:
        first, second, top = unsigned(columns.start[j]), unsigned(columns.start[k]), unsigned(columns.top[k])
        total = 0.0
        for i in range(unsigned(size[k])):
            value = vector[top + i] = vector[top + i] + amount * weight[top + i] * values[first + i]
            total += value * values[second + i]
        return total
    if amount != 0:
        add_weighted(columns, j, amount, weight, vector)
    return dot(columns, k, vector)


@inline_kernel
def first_from(rows: NDArray[np.uint32], start: int, stop: int, row: int) -> int:
    """The first place in rows[start:stop], which are sorted, that has this row or a later one."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if rows[middle] < row else (start, middle)
    return start


@inline_kernel
def clear(columns: Columns, j: int, vector: Floats) -> None:
    """Zero `vector` on the rows where column j is stored."""
    start, top, dense = columns.start[j], columns.top[j], columns.size[j] >= columns.height[j]
    for i in range(min(columns.size[j], columns.height[j])):
        vector[top + (i if dense else np.int64(columns.rows[start + i]))] = 0.0


@inline_kernel
def weighted_moments(columns: Columns, j: int, weight: Floats) -> tuple[float, float]:
    """The weighted sums of column j and of its squares."""
    values, rows = columns.values, columns.rows
    start, top, size = unsigned(columns.start[j]), unsigned(columns.top[j]), unsigned(columns.size[j])
    total = square = 0.0
    if columns.size[j] == columns.height[j]:
        for i in range(size):
            term = weight[top + i] * values[start + i]
            total, square = total + term, square + term * values[start + i]
    elif columns.size[j] > columns.height[j]:
        total, square = packed_moments(values, columns.start[j], columns.height[j], weight, columns.top[j])
    else:
        for i in range(size):
            term = weight[top + rows[start + i]] * values[start + i]
            total, square = total + term, square + term * values[start + i]
    return total, square


@inline_kernel
def _alike(columns: Columns, a: int, b: int, c: int, d: int) -> bool:
    """Whether four columns are dense and in the same rows, so that one pass over a vector serves them all."""
    top, size = columns.top, columns.size
    return top[a] == top[b] == top[c] == top[d] and size[a] == size[b] == size[c] == size[d] == columns.height[a]


@lean_kernel
def fill_dots(columns: Columns, which: Ints, vector: Floats, out: Floats) -> None:
    """out = X[:, which]' vector."""
    values, start, at = columns.values, columns.start, 0
    while at < len(which):
        if at + 3 < len(which) and _alike(columns, which[at], which[at + 1], which[at + 2], which[at + 3]):
            p0, p1 = unsigned(start[which[at]]), unsigned(start[which[at + 1]])
            p2, p3 = unsigned(start[which[at + 2]]), unsigned(start[which[at + 3]])
            top, a, b, c, d = unsigned(columns.top[which[at]]), 0.0, 0.0, 0.0, 0.0
            for i in range(unsigned(columns.size[which[at]])):
                v = vector[top + i]
                a += values[p0 + i] * v
                b += values[p1 + i] * v
                c += values[p2 + i] * v
                d += values[p3 + i] * v
            out[at], out[at + 1], out[at + 2], out[at + 3] = a, b, c, d
            at += 4
        else:
            out[at] = dot(columns, which[at], vector)
            at += 1


def dots(columns: Columns, which: Ints, vector: Floats) -> Floats:
    """X[:, which]' vector."""
    out = np.empty(len(which))
    fill_dots(columns, which, vector, out)
    return out


@lean_kernel
def add_combination(columns: Columns, which: Ints, coef: Floats, vector: Floats) -> None:
    """vector += X[:, which] coef."""
    values, start = columns.values, columns.start
    a = b = c = waiting = 0  # the latest nonzero places, not yet added
    for d in range(len(which) + 1):
        if d < len(which) and coef[d] == 0:
            continue
        if d < len(which) and waiting == 3 and _alike(columns, which[a], which[b], which[c], which[d]):
            p0, p1 = unsigned(start[which[a]]), unsigned(start[which[b]])
            p2, p3 = unsigned(start[which[c]]), unsigned(start[which[d]])
            top, w0, w1, w2, w3 = unsigned(columns.top[which[d]]), coef[a], coef[b], coef[c], coef[d]
            for i in range(unsigned(columns.size[which[d]])):
                vector[top + i] += w0 * values[p0 + i] + w1 * values[p1 + i] + w2 * values[p2 + i] + w3 * values[p3 + i]
            waiting = 0
            continue
        while waiting > (2 if d < len(which) else 0):
            oldest = a if waiting == 3 else b if waiting == 2 else c
            add(columns, which[oldest], coef[oldest], vector)
            waiting -= 1
        a, b, c, waiting = b, c, d, waiting + 1
