"""The working columns, and their products with vectors over all the tasks' rows end to end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, kernel, lean_kernel


class Columns(NamedTuple):
    """Column j is values[start[j]:][:size[j]], within the `height[j]` rows from `top[j]` on.

    It is dense if its size is its height. Otherwise `rows`, beside `values`, counts its rows from the top.
    """

    values: Floats
    rows: NDArray[np.uint32]
    start: Ints
    size: Ints
    top: Ints
    height: Ints


# Unsigned indices spare the test for negative ones, which would stop these loops vectorising.
@inline_kernel
def dot(columns: Columns, j: int, vector: Floats) -> float:
    values, rows = columns.values, columns.rows
    start, top, size = np.uint64(columns.start[j]), np.uint64(columns.top[j]), np.uint64(columns.size[j])
    total = 0.0
    if columns.size[j] == columns.height[j]:
        for i in range(size):
            total += values[start + i] * vector[top + i]
    else:
        for i in range(size):
            total += values[start + i] * vector[top + rows[start + i]]
    return total


@inline_kernel
def add(columns: Columns, j: int, amount: float, vector: Floats) -> None:
    """vector += amount * column j."""
    values, rows = columns.values, columns.rows
    start, top, size = np.uint64(columns.start[j]), np.uint64(columns.top[j]), np.uint64(columns.size[j])
    if columns.size[j] == columns.height[j]:
        for i in range(size):
            vector[top + i] += amount * values[start + i]
    else:
        for i in range(size):
            vector[top + rows[start + i]] += amount * values[start + i]


@inline_kernel
def add_weighted(columns: Columns, j: int, amount: float, weight: Floats, vector: Floats) -> None:
    """vector += amount * weight * column j."""
    values, rows = columns.values, columns.rows
    start, top, size = np.uint64(columns.start[j]), np.uint64(columns.top[j]), np.uint64(columns.size[j])
    if columns.size[j] == columns.height[j]:
        for i in range(size):
            vector[top + i] += amount * weight[top + i] * values[start + i]
    else:
        for i in range(size):
            row = top + rows[start + i]
            vector[row] += amount * weight[row] * values[start + i]


@inline_kernel
def weighted_moments(columns: Columns, j: int, weight: Floats) -> tuple[float, float]:
    """The weighted sums of column j and of its squares."""
    values, rows = columns.values, columns.rows
    start, top, size = np.uint64(columns.start[j]), np.uint64(columns.top[j]), np.uint64(columns.size[j])
    total = square = 0.0
    if columns.size[j] == columns.height[j]:
        for i in range(size):
            term = weight[top + i] * values[start + i]
            total, square = total + term, square + term * values[start + i]
    else:
        for i in range(size):
            term = weight[top + rows[start + i]] * values[start + i]
            total, square = total + term, square + term * values[start + i]
    return total, square


@kernel
def dots(columns: Columns, which: Ints, vector: Floats) -> Floats:
    """X[:, which]' vector."""
    out = np.empty(len(which))
    for at in range(len(which)):
        out[at] = dot(columns, which[at], vector)
    return out


@lean_kernel
def add_combination(columns: Columns, which: Ints, coef: Floats, vector: Floats) -> None:
    """vector += X[:, which] coef."""
    for at in range(len(which)):
        if coef[at] != 0:
            add(columns, which[at], coef[at], vector)
