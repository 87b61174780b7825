"""Gram matrices of packed genotypes under equal row weights, by counting bits.

The levels of the codes 0, 2 and 3 are evenly spaced. So a column is a + b u + c m, where u is -1, 0 or 1, and m
marks the code 1, at which u is 0. Sums of products of u and m are counts, which take 64 rows at a time.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from soslasso.linalg.columns import Columns
from soslasso.linalg.gram import Curvature
from soslasso.linalg.packed import LEVELS, n_words, packed_dot
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, kernel, unsigned

_EVEN_BITS = 0x5555555555555555
_NONZERO, _POSITIVE, _MISSING = range(3)  # the planes of a column


def _typed_count(typing_context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


_count_bits: Any = intrinsic(_typed_count)


@inner_kernel
def _split(values: Floats, start: int, n: int, planes: Ints) -> tuple[int, int]:
    """Fill in a column's planes, and return the sums of its u and m. Rows past the last have the code 0."""
    words, width, u, m = values[start + LEVELS :].view(np.int64), n_words(n), 0, 0
    for w in range(planes.shape[1]):
        first, second = words[2 * w], words[2 * w + 1] if 2 * w + 1 < width else 0
        low = first & _EVEN_BITS | (second & _EVEN_BITS) << 1
        high = first >> 1 & _EVEN_BITS | second & ~_EVEN_BITS
        planes[_NONZERO, w], planes[_POSITIVE, w], planes[_MISSING, w] = ~(low ^ high), low & high, low & ~high
        u += 2 * _count_bits(low & high) - _count_bits(~(low ^ high))
        m += _count_bits(low & ~high)
    return u, m


@inner_kernel
def _u_times_u(one: Ints, other: Ints) -> int:
    both = unlike = 0
    for w in range(unsigned(one.shape[1])):
        nonzero = one[_NONZERO, w] & other[_NONZERO, w]
        both += _count_bits(nonzero)
        unlike += _count_bits(nonzero & (one[_POSITIVE, w] ^ other[_POSITIVE, w]))
    return both - 2 * unlike


@inner_kernel
def _m_times(gaps: Ints, one: Ints, other: Ints) -> tuple[int, int]:
    """The products of one's m, which is in its words `gaps`, with the other's u and m."""
    u = m = 0
    for w in gaps:
        at, missing = unsigned(w), one[_MISSING, unsigned(w)]
        u += 2 * _count_bits(missing & other[_POSITIVE, at]) - _count_bits(missing & other[_NONZERO, at])
        m += _count_bits(missing & other[_MISSING, at])
    return u, m


@inner_kernel
def _parts(values: Floats, start: int) -> tuple[float, float, float]:
    """a, b and c."""
    return values[start + 2], (values[start + 3] - values[start]) / 2, values[start + 1] - values[start + 2]


@inner_kernel
def _with_dense(columns: Columns, j: int, start: int) -> float:
    values, own, n, total = columns.values, columns.start[j], columns.height[j], 0.0
    if columns.size[j] > n:
        return packed_dot(values, own, n, values, start)
    for i in range(n):
        total += values[unsigned(own + i)] * values[unsigned(start + i)]
    return total


def can_count(columns: Columns, which: Ints, curvature: Curvature, lo: int) -> bool:
    """Whether some of these columns are packed and none sparse, and their part's rows all weigh the same."""
    sizes, n = columns.size[which], columns.height[which[0]]
    if sizes.min() < n or sizes.max() == n or curvature.width > 1 or curvature.couple:
        return False
    return not np.ptp(curvature.diagonal[lo : lo + n])


@kernel
def extend_by_counting(columns: Columns, which: Ints, done: int, weight: float, G: Floats) -> None:
    """`extend_gram` where every row's curvature is `weight`, and each column is packed or dense."""
    values, n, count = columns.values, columns.height[which[0]], len(which)
    width = (n_words(n) + 1) // 2
    # The new columns' planes are kept, and the last place is for each older one in turn.
    planes, gaps = np.empty((count - done + 1, 3, width), np.int64), np.empty((count - done + 1, width), np.int64)
    sums, n_gaps = np.zeros((count - done + 1, 2), np.int64), np.zeros(count - done + 1, np.int64)
    for left in range(count - 1, -1, -1):
        i, j = left - done if left >= done else count - done, which[left]
        if columns.size[j] > n:
            sums[i, 0], sums[i, 1] = _split(values, columns.start[j], n, planes[i])
            n_gaps[i] = 0
            for w in range(width if sums[i, 1] else 0):
                gaps[i, n_gaps[i]] = w
                n_gaps[i] += planes[i, _MISSING, w] != 0
        for right in range(max(left, done), count):
            r, k = right - done, which[right]
            if columns.size[j] == n or columns.size[k] == n:
                dense, other = (j, k) if columns.size[j] == n else (k, j)
                total = _with_dense(columns, other, columns.start[dense])
            else:
                (a, b, c), (d, e, f) = _parts(values, columns.start[j]), _parts(values, columns.start[k])
                spare = 64 * width - n
                mu, mm = _m_times(gaps[i, : n_gaps[i]], planes[i], planes[r])
                um = _m_times(gaps[r, : n_gaps[r]], planes[r], planes[i])[0]
                total = a * (d * n + e * (sums[r, 0] + spare) + f * sums[r, 1])
                total += b * (d * (sums[i, 0] + spare) + e * (_u_times_u(planes[i], planes[r]) - spare) + f * um)
                total += c * (d * sums[i, 1] + e * mu + f * mm)
            G[left, right] = G[right, left] = weight * total
