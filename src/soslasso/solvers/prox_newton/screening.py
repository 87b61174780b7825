"""Watching the working columns that are not yet candidates, without reading them all at every step.

A column's gradient moves no faster than the residual does, and in practice far slower. So each is read
again only when the residual has travelled far enough to bring it near to entering. The speed is
estimated, not proven: the path loop's certificate catches whatever this misses.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns, fill_dots
from soslasso.linalg.quadratic import gain
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, unsigned
from soslasso.solvers.terms.base import LOWER, NORM, UPPER, WEIGHT

_BISECTIONS = 20


class Watch(NamedTuple):
    """`level` is a column's gradient over alpha when the distance was `seen`, and `trend` its rate of change.

    It is read again when the clock passes `due`, which is infinite for a candidate. `read` lists the columns
    of the latest scan, and `last` is the latest residual over alpha. `score` and `found` are scratch.
    """

    level: Floats
    trend: Floats
    seen: Floats
    due: Floats
    score: Floats
    found: Ints
    read: Ints
    last: Floats


def new_watch(n_columns: int, n_rows: int) -> Watch:
    level, trend, seen, due, score = np.zeros((5, n_columns))
    found, read = np.empty((2, n_columns), np.int64)
    return Watch(level, trend, seen, due, score, found, read, np.zeros(n_rows))


@inner_kernel
def travel(watch: Watch, lo: int, hi: int, residual: Floats, weight: Floats, alpha: float) -> float:
    """How far the residual over alpha has moved since the last call."""
    square, last = 0.0, watch.last
    for i in range(unsigned(lo), unsigned(hi)):
        now = residual[i] * (1 / alpha)
        square += (now - last[i]) ** 2 / weight[i]
        last[i] = now
    return np.sqrt(square)


@inner_kernel
def list_due(watch: Watch, first: int, stop: int, horizon: float) -> int:
    """List in `read` the columns that are due before `horizon`, and return their number."""
    count, due, read = 0, watch.due, watch.read
    for j in range(unsigned(first), unsigned(stop)):
        read[unsigned(count)] = j
        count += due[j] < horizon
    return count


@inner_kernel
def scan(
    watch: Watch, columns: Columns, traits: Floats, first: int, stop: int, r: float,
    now: float, clock: float, horizon: float, shortest: float,
) -> tuple[int, float, float]:  # fmt: skip
    """Read the columns that are due before `horizon`. Return their number, their top speed, and the work.

    A move of less than `shortest` only corrects a step, and says nothing of where the path is heading.
    """
    level, trend, seen, due, values, _, read, last = watch
    count, fastest, work = list_due(watch, first, stop, horizon), 0.0, 0.0
    fill_dots(columns, read[:count], last, values)
    for at in range(count):
        j = unsigned(read[at])
        value, reach = values[at], 1 / traits[NORM, j]
        if now - seen[j] > shortest:
            trend[j] = (value - level[j]) / (now - seen[j])
        level[j], seen[j] = value, now
        due[j] = clock + (r * traits[WEIGHT, j] - abs(value)) * reach
        speed = abs(trend[j]) * reach
        if speed > fastest:
            fastest = speed
        work += columns.size[j]
    return count, fastest, work


@inner_kernel
def wanted(watch: Watch, traits: Floats, n_read: int, r: float, ahead: float, slack: float, most: int) -> int:
    """List in `found` at most `most` columns whose levels, `ahead` further on, would beat r times their weights."""
    found, score = watch.found, watch.score
    size, low, high = 0, 0.0, 0.0
    for at in range(n_read):
        j = unsigned(watch.read[at])
        level = watch.level[j] + ahead * watch.trend[j]
        if abs(level) > r * traits[WEIGHT, j] and watch.due[j] < np.inf:
            slope = abs(gain(0.0, level, r * traits[WEIGHT, j], traits[LOWER, j], traits[UPPER, j])) / traits[NORM, j]
            if slope > slack:
                found[size], score[size] = j, slope
                high = max(high, slope)
                size += 1
    for _ in range(_BISECTIONS if size > most else 0):  # for the score that `most` of them pass
        middle, above = 0.5 * (low + high), 0
        for at in range(size):
            above += score[at] > middle
        if above >= most:
            low = middle
        else:
            high = middle
    kept = 0
    for at in range(size):
        if score[at] > low and kept < most:
            found[kept] = found[at]
            kept += 1
    return kept
