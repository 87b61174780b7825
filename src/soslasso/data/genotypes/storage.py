"""`Genotypes`: PLINK files as X."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from soslasso.data.dense import DenseStorage, Preprocessed
from soslasso.data.genotypes.calls import COPIES, MISSING, Calls, Lanes
from soslasso.data.genotypes.choosing import positions
from soslasso.data.genotypes.design import PACKED_FROM, GenotypeDesign
from soslasso.data.genotypes.files import Paths, open_files
from soslasso.data.genotypes.regions import region_sets, window_sets
from soslasso.data.inputs import as_storage
from soslasso.data.storage import Storage
from soslasso.linalg.packed import PER_WORD
from soslasso.runtime.arrays import Floats, Ints
from soslasso.sets import Sets

MOST_EXPANDED = 1 << 30  # values, which are 8 GB
_EXPANDED_AT_ONCE = 1 << 20


def _read_covariates(given: Any, n_people: int) -> Storage:
    if not isinstance(given, Storage) and np.ndim(given) == 1:
        given = given.to_frame() if hasattr(given, "to_frame") else np.asarray(given)[:, None]
    storage = as_storage(given, "covariates", penalised=False)
    if storage.shape[0] != n_people:
        raise ValueError(f"covariates has {storage.shape[0]:,} rows, but there are {n_people:,} people.")
    if not isinstance(storage, Preprocessed):
        storage.refuse_non_finite("covariates")
    return storage if isinstance(storage, DenseStorage) else _some_rows(storage, None)


def _some_rows(covariates: Storage, rows: Ints | None) -> Storage:
    values = covariates.take(rows)
    storage = DenseStorage(values.toarray() if sparse.issparse(values) else values)
    storage.feature_names = covariates.feature_names
    return storage


class Genotypes(Storage):
    """PLINK files as X for `path`, the `Sparse*` estimators and `StabilitySelection`. They are read in place.

    A variant's feature counts the first allele of the .bim file, and is named as by PLINK: `rs123_A`. A missing call
    takes the mean of the training rows. `genotypes[people]` and `genotypes[people, variants]` choose some.

    Parameters
    ----------
    path : path, or a list of them
        A .bed file, beside its .bim and .fam. A list, or a pattern such as "chr*.bed", is for the same people.
    samples, variants : array, optional
        Those to use, in this order: positions, a mask, or ids as text. A person's id is the IID, or (FID, IID).
        `variants` may also be a function that gives those from the table of all the variants.
    covariates : array or data frame, optional
        A row for each of the samples. They are the first features, and are never penalised.
    n_jobs : int
        How many cores to use, also for folds; -1 is all. The result does not depend on it.

    Attributes
    ----------
    people : DataFrame
        `fid`, `iid`, `father`, `mother`, `sex` and `phenotype`.
    variants : DataFrame
        `chromosome`, `id`, `position`, and the alleles `a1` and `a2`.
    """

    def __init__(
        self, path: Paths, samples: Any = None, variants: Any = None, covariates: Any = None, *, n_jobs: int | None = -1
    ) -> None:
        files = open_files(path)
        self.people, self.variants = files[0].people, pd.concat([file.variants for file in files], ignore_index=True)
        self.places, self.calls = np.arange(len(self.people)), Calls(files, np.arange(len(self.variants)), n_jobs)
        self.covariates: Storage | None = None
        self._choose(samples, variants, covariates)
        _ = self.feature_names  # which must differ

    def _choose(self, samples: Any, variants: Any, covariates: Any) -> None:
        files = self.calls.files
        rows = positions(samples, self.people[["fid", "iid"]], "samples", str(files[0].fam))
        self.people, self.places = self.people.iloc[rows].reset_index(drop=True), self.places[rows]
        if variants is not None and variants is not ...:
            variants = variants(self.variants) if callable(variants) else variants
            own = positions(variants, self.variants[["id"]], "variants", self.source(".bim"))
            self.variants = self.variants.iloc[own].reset_index(drop=True)
            self.calls = Calls(files, self.calls.chosen[own], self.calls.n_jobs)
        if covariates is not None:
            self.covariates = _read_covariates(covariates, len(rows))
        elif self.covariates is not None:
            self.covariates = _some_rows(self.covariates, rows)
        self.n_unpenalised = 0 if self.covariates is None else self.covariates.shape[1]
        self.shape = len(rows), self.n_unpenalised + len(self.variants)
        self.size = len(rows) * self.shape[1] // (PER_WORD if len(rows) >= PACKED_FROM else 1)
        self.convoy_cores = self.calls.n_cores
        self._learn_from(np.ones(len(rows)))
        if covariates is not None or (variants is not None and variants is not ...):
            vars(self).pop("feature_names", None)

    def _learn_from(self, weight: Floats) -> None:
        self._training_weight, self._fill = weight, np.full(len(self.variants), np.nan)  # NaN until it is needed

    def source(self, suffix: str = ".bed") -> str:
        """The files, as a message names them."""
        first, *others = (str(file.path.with_suffix(suffix)) for file in self.calls.files)
        return f"{first} (with {len(others)} more)" if others else first

    @cached_property
    def feature_names(self) -> list[str]:  # type: ignore[override]
        ids = self.variants["id"]
        if len(repeated := np.flatnonzero(ids.duplicated())):
            holders = dict.fromkeys(
                str(file.bim) for file, *_ in self.calls.by_file(np.flatnonzero(ids == ids[repeated[0]]))
            )
            raise ValueError(
                f"The variant id {ids[repeated[0]]!r} occurs more than once in {' and '.join(holders)}. "
                "Make the ids unique, with plink2's --set-all-var-ids and --rm-dup."
            )
        named = self.covariates and self.covariates.feature_names
        return [*(named or (f"x{at}" for at in range(self.n_unpenalised))), *(ids + "_" + self.variants["a1"]).tolist()]

    def subset(self, samples: Any = None, variants: Any = None, covariates: Any = None) -> Self:
        """Some of these people and variants, with their covariates or with new ones. No file is read again."""
        part = copy.copy(self)
        part._choose(samples, variants, covariates)
        return part

    def __getitem__(self, key: Any) -> Self:
        return self.subset(*key) if isinstance(key, tuple) and len(key) == 2 else self.subset(key)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        sizes = f"{len(self):,} people, {len(self.variants):,} variants, {self.n_unpenalised} covariates"
        return f"<Genotypes of {self.source()}: {sizes}>"

    def frequencies(self) -> pd.DataFrame:
        """Each variant's `frequency` of the first allele, `maf` of the rarer one, and share of `missing` calls."""
        counts = self.code_weights(np.ones(len(self)))
        frequency = _means(counts, np.nan) / 2
        maf = np.minimum(frequency, _means(counts[[3, 1, 2, 0]], np.nan) / 2)
        return pd.DataFrame({"frequency": frequency, "maf": maf, "missing": counts[MISSING] / len(self)})

    def windows(self, width: int, overlap: int = 0) -> Sets:
        """Sets of the variants in windows of `width` base pairs, each sharing `overlap` of them with the next."""
        return window_sets(self.variants, width, overlap)

    def regions(self, regions: Any, margin: int = 0) -> Sets:
        """A set for each gene or other region, and one for each variant that lies in none.

        Parameters
        ----------
        regions : data frame, or a list of rows
            The chromosome, first position, last position and name, as in PLINK's lists of genes.
        margin : int
            Base pairs to add on each side.
        """
        return region_sets(self.variants, regions, margin)

    def for_files(self, vectors: Floats) -> Floats:
        """From an entry for each row to one for each person of the files."""
        return np.array([np.bincount(self.places, vector, self.calls.n_people) for vector in vectors])

    def code_weights(self, weight: Floats, variants: Ints | None = None) -> Floats:
        """The weight of the people with each code, as codes x variants."""
        numbers = self.for_files(weight[None]).repeat(len(COPIES), axis=0)
        sums = self.calls.sums(Lanes(numbers, np.eye(len(COPIES))), variants)
        trained = self._training_weight
        if variants is None and np.allclose(weight / weight.max(), trained / trained.max(), rtol=1e-14, atol=0):
            self._fill = np.where(np.isnan(self._fill), _means(sums), self._fill)  # which spares a pass
        return sums

    def levels(self, variants: Ints) -> Floats:
        """What each code stands for, as variants x codes."""
        if len(unknown := variants[np.isnan(self._fill[variants])]):
            self._fill[unknown] = _means(self.code_weights(self._training_weight, unknown))
        levels = np.tile(COPIES, (len(variants), 1))
        levels[:, MISSING] = self._fill[variants]
        return levels

    def learned_from(self, weight: Floats) -> Self:
        view = copy.copy(self)
        view.covariates = self.covariates and self.covariates.learned_from(weight)
        view._learn_from(weight)
        return view

    def filled_with(self, fill: Floats | None) -> Self:
        if fill is None:
            return self
        view = copy.copy(self)
        view._fill = fill
        return view

    def design(self, weight: Floats, *, centre: bool, standardize: bool, name: str) -> GenotypeDesign:
        return GenotypeDesign(self, weight, centre=centre, standardize=standardize, name=name)

    def take(self, rows: Ints | None = None, features: Ints | None = None) -> Floats:
        """Some rows and columns (by default all) as floats, with the missing calls filled in."""
        people = self.places if rows is None else self.places[rows]
        features = np.arange(self.shape[1])[slice(None) if features is None else features]
        if len(people) * len(features) > MOST_EXPANDED:
            raise ValueError(
                f"This would expand {self.source()} to {len(people):,} x {len(features):,} floats. "
                "path, the Sparse* estimators and StabilitySelection, with their own losses, read it in place."
            )
        out, is_variant = np.empty((len(features), len(people))), features >= self.n_unpenalised
        if self.covariates is not None:
            out[~is_variant] = self.covariates.take(rows, features[~is_variant]).T
        variants, starts = features[is_variant] - self.n_unpenalised, np.flatnonzero(is_variant) * len(people)
        self.calls.copy(variants, people, self.levels(variants), starts, out.ravel(), packed=False)
        return out.T

    def product(self, features: Ints, weights: Floats, rows: Ints | None = None) -> Floats:
        out = np.zeros((self.shape[0] if rows is None else len(rows), weights.shape[1]))
        self.levels(features[features >= self.n_unpenalised] - self.n_unpenalised)  # in one pass
        for part in _parts(len(features), max(32, _EXPANDED_AT_ONCE // max(len(out), 1))):
            out += self.take(rows, features[part]) @ weights[part]
        return out


def _parts(count: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, count, size))


def _means(code_weights: Floats, uncalled: float = 0.0) -> Floats:
    """The mean count of the first allele, among those who have a call."""
    two, _, one, none = code_weights
    called = two + one + none
    return np.divide(2 * two + one, called, out=np.full(len(called), uncalled), where=called > 0)
