"""Sums over people, for many variants, straight from the packed bytes.

A lane gives each person a number, and each of the four codes a factor on it. A byte is four people's codes,
so a table of its 256 values holds their whole contribution, and one look-up adds it to four lanes at once.
The tables are made for a word of eight bytes at a time, and serve a block of variants while they are in cache.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from soslasso.data.genotypes.files import Bytes
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import exact_kernel, inner_kernel, unsigned, variable

LANES = 4
PEOPLE_IN_A_WORD = 32
_STRIP = 32  # words of each variant that are read at once
_HALVES = 32  # rows of the table for the two halves of a byte, after those for the word's bytes
_BYTE_ROWS = 8 * 256


def _typed_sum(typing_context: Any, out: Any, at: Any, table: Any, rows: Any, adding: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.VectorType(ir.DoubleType(), LANES).as_pointer()

        def row(place: int, index: Any) -> Any:
            data = context.make_array(signature.args[place])(context, builder, arguments[place]).data
            return builder.gep(builder.bitcast(data, pointer), [index])

        target = row(0, arguments[1])
        terms = [builder.load(row(2, builder.extract_value(arguments[3], k)), align=8) for k in range(len(rows))]
        while len(terms) > 1:
            terms = [builder.fadd(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
        total = builder.fadd(builder.load(target, align=8), terms[0]) if adding.literal_value else terms[0]
        builder.store(total, target, align=8)

    if isinstance(adding, numba.types.BooleanLiteral):
        return numba.void(out, numba.int64, table, rows, adding), generate
    return None


# out[at] = the sum of these rows of `table`, or += if `adding`. Rows have LANES floats, which numba would add singly.
_sum_rows: Any = intrinsic(prefer_literal=True)(_typed_sum)


@inner_kernel
def _read_strip(calls: Bytes, variants: Ints, first: int, count: int, words: Ints) -> None:
    """words[w, v] is word first + w of variant v."""
    whole = max(min(count, calls.shape[1] // 8 - first), 0)
    for v in range(len(variants)):
        row = calls[variants[v]]
        for w in range(whole):
            at, word = unsigned(8 * (first + w)), 0
            for k in range(8):
                word |= variable(row[at + unsigned(k)]) << (8 * k)
            words[w, v] = word
        if whole < count:
            word = 0
            for k in range(len(row) % 8):
                word |= variable(row[8 * (first + whole) + k]) << (8 * k)
            words[whole, v] = word


@inner_kernel
def _fill_table(numbers: Floats, factors: Floats, table: Floats) -> None:
    """From a word's people x lanes, and codes x lanes."""
    singles = _BYTE_ROWS + _HALVES
    for byte in range(8):
        for row in range(16):
            for lane in range(LANES):
                table[singles + row, lane] = numbers[4 * byte + row // 4, lane] * factors[row % 4, lane]
        for row in range(_HALVES):
            pair = singles + 8 * (row // 16)
            _sum_rows(table, _BYTE_ROWS + row, table, (pair + row % 4, pair + 4 + row % 16 // 4), False)
        for high in range(16):
            for low in range(16):
                _sum_rows(table, 256 * byte + 16 * high + low, table, (_BYTE_ROWS + low, _BYTE_ROWS + 16 + high), False)


@inner_kernel
def _look_up(words: Ints, table: Floats, sums: Floats) -> None:
    for v in range(len(sums)):
        word = words[unsigned(v)]
        low = word & 255, 256 + (word >> 8 & 255), 512 + (word >> 16 & 255), 768 + (word >> 24 & 255)
        high = 1024 + (word >> 32 & 255), 1280 + (word >> 40 & 255), 1536 + (word >> 48 & 255)
        _sum_rows(sums, v, table, low + high + (1792 + (word >> 56 & 255),), True)


@exact_kernel
def tally(calls: Bytes, variants: Ints, numbers: Floats, factors: Floats) -> Floats:
    """Groups of lanes x variants x lanes. No lane's sums depend on another's, nor any variant's.

    `numbers` is groups x people x lanes, with zeros up to a whole word, and `factors` is groups x codes x lanes.
    """
    n_groups, n_words = len(numbers), numbers.shape[1] // PEOPLE_IN_A_WORD
    sums = np.zeros((n_groups, len(variants), LANES))
    table = np.empty((_BYTE_ROWS + _HALVES + 16, LANES))
    words = np.empty((_STRIP, len(variants) + 8), np.int64)  # rows a power of two apart would share cache sets
    for first in range(0, n_words, _STRIP):
        count = min(_STRIP, n_words - first)
        _read_strip(calls, variants, first, count, words)
        for group in range(n_groups):
            for w in range(count):
                _fill_table(numbers[group, PEOPLE_IN_A_WORD * (first + w) :], factors[group], table)
                _look_up(words[w], table, sums[group])
    return sums
