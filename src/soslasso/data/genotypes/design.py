"""Genotypes as the solvers see them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from soslasso.data.genotypes.calls import COPIES, MISSING, Lanes
from soslasso.data.storage import Design
from soslasso.linalg.packed import packed_size
from soslasso.runtime.arrays import Floats, Ints

# With fewer people, working columns are small enough as floats, and faster.
PACKED_FROM = 2000
_IS_MISSING = np.eye(len(COPIES))[MISSING]


class GenotypeDesign(Design):
    storage: Any  # a Genotypes

    def __init__(self, storage: Any, weight: Floats, *, centre: bool, standardize: bool, name: str) -> None:
        self.packs, self._first = storage.shape[0] >= PACKED_FROM, storage.n_unpenalised
        if self._first:
            self._covariates = storage.covariates.design(weight, centre=centre, standardize=standardize, name=name)
        super().__init__(storage, weight, centre=centre, standardize=standardize, name=name)
        self.packs &= packed_size(len(self.rows)) < len(self.rows)

    def moments(self, weight: Floats) -> tuple[Floats, Floats]:
        shares = self.storage.code_weights(weight)
        self._has_gaps, total = bool(shares[MISSING].any()), shares.sum(axis=0)
        self._levels = self.storage.levels(np.arange(len(total)))
        self.fill = self._levels[:, MISSING].copy()
        mean = (shares * self._levels.T).sum(axis=0) / total
        deviation = np.sqrt((shares * (self._levels.T - mean) ** 2).sum(axis=0) / total)
        if not self._first:
            return mean, deviation
        own_mean, own_deviation = self._covariates.moments(weight)
        return np.append(own_mean, mean), np.append(own_deviation, deviation)

    def products(self, vectors: Floats, out: Floats) -> None:
        first, count, numbers = self._first, len(vectors), self.storage.for_files(vectors)
        if first:
            out[:, :first] = vectors @ self.storage.covariates.take() * self.factor[:first]
        factors = np.repeat([COPIES, _IS_MISSING] if self._has_gaps else [COPIES], count, axis=0)
        sums = self.storage.calls.sums(Lanes(np.tile(numbers, (1 + self._has_gaps, 1)), factors))
        if self._has_gaps:
            sums = sums[:count] + self.fill * sums[count:]
        np.multiply(sums, self.factor[first:], out=out[:, first:])

    def sizes(self, features: Ints) -> Ints:
        n_rows = len(self.rows)
        return np.where(features < self._first, n_rows, packed_size(n_rows) if self.packs else n_rows)

    def gather(self, features: Ints, starts: Ints, values: Floats, rows: NDArray[np.uint32]) -> None:
        if cut := int(features.searchsorted(self._first)):
            self._covariates.gather(features[:cut], starts[:cut], values, rows)
        own, people = features[cut:], self.storage.places[self.rows]
        levels = (self._levels[own - self._first] - self.shift[own, None]) * self.factor[own, None]
        self.storage.calls.copy(own - self._first, people, levels, starts[cut:], values, packed=self.packs)
