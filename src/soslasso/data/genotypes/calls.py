"""Chosen variants of some files, as one matrix of two-bit codes."""

from collections.abc import Iterator
from typing import NamedTuple

import joblib
import numpy as np

from soslasso.data.convoy import shared_pass
from soslasso.data.genotypes.files import BedFile, Bytes
from soslasso.data.genotypes.tally import LANES, PEOPLE_IN_A_WORD, tally
from soslasso.linalg.packed import LEVELS, PER_WORD
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import lean_kernel, unsigned
from soslasso.runtime.threads import fitting_threads, in_pieces

MISSING = 1
COPIES = np.array([2.0, 0.0, 1.0, 0.0])  # of the first allele, by code

_BLOCK = 4096  # variants that share a set of tables
_BLOCK_BYTES = 1 << 27  # but no more than this, for the pages of a block must stay in memory
_BYTES_FOR_THREADS = 1 << 22


class Lanes(NamedTuple):
    """Lane k sums numbers[k, person] * factors[k, code] over the files' people."""

    numbers: Floats
    factors: Floats


@lean_kernel
def _decode(calls: Bytes, variants: Ints, people: Ints, levels: Floats, starts: Ints, out: Floats) -> None:
    for at in range(len(variants)):
        row, own, start = calls[variants[at]], levels[at], unsigned(starts[at])
        for i in range(len(people)):
            out[start + unsigned(i)] = own[unsigned(row[unsigned(people[i] >> 2)] >> 2 * (people[i] & 3) & 3)]


@lean_kernel
def _repack(calls: Bytes, variants: Ints, people: Ints, levels: Floats, starts: Ints, out: Floats) -> None:
    width, words = (len(people) + PER_WORD - 1) // PER_WORD, out.view(np.int64)
    for at in range(len(variants)):
        row, start = calls[variants[at]], unsigned(starts[at] + LEVELS)
        for code in range(LEVELS):
            out[starts[at] + code] = levels[at, code]
        for w in range(width):
            word = plane = 0
            for i in range(w, len(people), width):
                person = people[unsigned(i)]
                word |= (row[unsigned(person >> 2)] >> 2 * (person & 3) & 3) << plane
                plane += 2
            words[start + unsigned(w)] = word


def _in_groups(rows: Floats, width: int) -> Floats:
    """From lanes x anything to groups x `width` x the lanes of a group, filled out with zeros."""
    grouped = np.zeros((-(-len(rows) // LANES), width, LANES))
    for lane, row in enumerate(rows):
        grouped[lane // LANES, : len(row), lane % LANES] = row
    return grouped


class Calls:
    """`chosen` numbers the variants of all the `files`, end to end."""

    def __init__(self, files: list[BedFile], chosen: Ints, n_jobs: int | None) -> None:
        self.files, self.chosen, self.n_jobs = files, chosen, n_jobs
        self.n_people = len(files[0].people)
        self._edges = np.cumsum([0, *(len(file.variants) for file in files)])

    @property
    def n_cores(self) -> int:
        return joblib.effective_n_jobs(self.n_jobs)

    def by_file(self, variants: Ints) -> Iterator[tuple[BedFile, Ints, Ints]]:
        """Each file, with the places of those of `variants` that it holds, and their numbers in it, in order."""
        numbers = self.chosen[variants]
        order = numbers.argsort(kind="stable")
        parts = np.split(order, numbers[order].searchsorted(self._edges[1:-1]))
        for file, first, places in zip(self.files, self._edges, parts, strict=False):
            if len(places):
                yield file, places, numbers[places] - first

    def copy(self, variants: Ints, people: Ints, levels: Floats, starts: Ints, out: Floats, *, packed: bool) -> None:
        """Write each variant's column from its start on, with its own four levels for the codes."""
        for file, places, numbers in self.by_file(variants):
            (_repack if packed else _decode)(file.calls, numbers, people, levels[places], starts[places], out)

    def sums(self, lanes: Lanes, variants: Ints | None = None) -> Floats:
        """Lanes x variants. A pass over all of them is shared with any other fits of a convoy."""
        return shared_pass(self._pass, lanes) if variants is None else self._sums(lanes, variants)

    def _pass(self, requests: list[Lanes]) -> list[Floats]:
        joined = Lanes(*(np.concatenate(parts) for parts in zip(*requests, strict=True)))
        ends = np.cumsum([len(request.numbers) for request in requests])
        return np.split(self._sums(joined, np.arange(len(self.chosen))), ends[:-1])

    def _sums(self, lanes: Lanes, variants: Ints) -> Floats:
        numbers = _in_groups(lanes.numbers, -(-self.n_people // PEOPLE_IN_A_WORD) * PEOPLE_IN_A_WORD)
        factors, out = _in_groups(lanes.factors, len(COPIES)), np.empty((len(lanes.numbers), len(variants)))
        width = self.files[0].calls.shape[1]
        n_threads = self.n_cores if len(variants) * width > _BYTES_FOR_THREADS else 1
        size = max(1, min(_BLOCK, _BLOCK_BYTES // width, -(-len(variants) // n_threads)))

        def fill(first: int, stop: int) -> None:
            for file, places, own in blocks[first:stop]:
                if own[-1] - own[0] < 4 * len(own):
                    file.read_ahead(int(own[0]), int(own[-1]))
                sums = tally(file.calls, own, numbers, factors)
                out[:, places] = sums.transpose(0, 2, 1).reshape(-1, len(own))[: len(out)]

        blocks = [
            (file, places[first : first + size], own[first : first + size])
            for file, places, own in self.by_file(variants)
            for first in range(0, len(own), size)
        ]
        with fitting_threads(n_threads if n_threads > 1 else None):
            in_pieces(fill, 0, len(blocks), 1)
        return out
