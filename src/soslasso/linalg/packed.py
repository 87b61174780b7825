"""Working columns of genotypes, at two bits to a row.

Such a column is its four levels, and then 64-bit words of codes, which pose as floats. With W words, row
k W + w is in bits 2k and 2k + 1 of word w. So a loop over neighbouring rows shifts every word alike, and vectorises.
The levels of the codes 0, 2 and 3 are evenly spaced, as counts of an allele are; code 1 is for a missing call.
"""

import numpy as np

from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import inline_kernel, inner_kernel, unsigned

LEVELS = 4
PER_WORD = 32


def packed_size(n_rows: int) -> int:
    """How many floats' room a column takes."""
    return LEVELS + -(-n_rows // PER_WORD)


@inline_kernel
def n_words(n_rows: int) -> int:
    return (n_rows + PER_WORD - 1) // PER_WORD


@inline_kernel
def _level(levels: tuple[float, ...], word: float, plane: int) -> float:
    bits = np.float64(word).view(np.int64)
    odd, high = bits << (63 - 2 * plane) < 0, bits << (62 - 2 * plane) < 0
    lower, upper = levels[1] if odd else levels[0], levels[3] if odd else levels[2]
    return upper if high else lower


@inline_kernel
def _levels(values: Floats, start: int, factor: float) -> tuple[float, ...]:
    return factor * values[start], factor * values[start + 1], factor * values[start + 2], factor * values[start + 3]


@inner_kernel
def packed_entry(values: Floats, start: int, n: int, row: int) -> float:
    plane, word = divmod(row, n_words(n))
    return _level(_levels(values, start, 1.0), values[start + LEVELS + word], plane)


@inner_kernel
def unpack(values: Floats, start: int, n: int, first: int, out: Floats) -> None:
    """Fill `out` with the rows from `first` on."""
    levels, width, done = _levels(values, start, 1.0), n_words(n), 0
    while done < len(out):
        plane, word = divmod(first + done, width)
        count, source, target = min(width - word, len(out) - done), unsigned(start + LEVELS + word), unsigned(done)
        for i in range(unsigned(count)):
            out[target + i] = _level(levels, values[source + i], plane)
        done += count


@inner_kernel
def packed_dot(values: Floats, start: int, n: int, vector: Floats, top: int) -> float:
    """The column's product with the n entries of `vector` from `top` on."""
    levels, width, words, total = _levels(values, start, 1.0), n_words(n), unsigned(start + LEVELS), 0.0
    for plane in range((n + width - 1) // width):
        first = unsigned(top + plane * width)
        for i in range(unsigned(min(width, n - plane * width))):
            total += _level(levels, values[words + i], plane) * vector[first + i]
    return total


@inner_kernel
def packed_add(
    values: Floats, start: int, n: int, amount: float, weight: Floats, weight_top: int, vector: Floats, top: int
) -> None:
    """vector[top:] += amount * weight[weight_top:] * the column. With a negative `weight_top` there is no weight."""
    levels, width, words = _levels(values, start, amount), n_words(n), unsigned(start + LEVELS)
    for plane in range((n + width - 1) // width):
        first, count = unsigned(top + plane * width), unsigned(min(width, n - plane * width))
        if weight_top < 0:
            for i in range(count):
                vector[first + i] += _level(levels, values[words + i], plane)
        else:
            first_weight = unsigned(weight_top + plane * width)
            for i in range(count):
                vector[first + i] += _level(levels, values[words + i], plane) * weight[first_weight + i]


@inner_kernel
def packed_moments(values: Floats, start: int, n: int, weight: Floats, top: int) -> tuple[float, float]:
    """The weighted sums of the column and of its squares."""
    levels, width, words = _levels(values, start, 1.0), n_words(n), unsigned(start + LEVELS)
    total = square = 0.0
    for plane in range((n + width - 1) // width):
        first = unsigned(top + plane * width)
        for i in range(unsigned(min(width, n - plane * width))):
            value = _level(levels, values[words + i], plane)
            total, square = total + weight[first + i] * value, square + weight[first + i] * value * value
    return total, square
