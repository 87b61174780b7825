"""Which features, or sets, are the first to enter a path."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from soslasso.data import Rows
from soslasso.penalties import Penalty
from soslasso.penalties.base import Offer
from soslasso.resampling.problem import Problem
from soslasso.runtime.threads import one_blas_thread

_FRACTIONS = np.geomspace(1, 1e-4, 81)
_FIRST_DEPTH = 8


class Entries(NamedTuple):
    """The candidates in their order of entry, and the stretch of the path that it took."""

    candidates: np.ndarray
    n_alphas: int
    n_iter: int
    converged: bool | np.bool_


class EntryOrder:
    """Ranks candidates, which are all the tasks' features or else the penalty's sets, on subsets of rows.

    Attributes
    ----------
    members : csr_array
        Candidates x coefficients.
    forced : ndarray
        Marks the unpenalised candidates, which are in every fit and so do not compete.
    """

    def __init__(self, problem: Problem, penalty: Penalty, by_set: bool) -> None:
        self.problem, self.penalty, self.by_set, self.depth = problem, penalty, by_set, _FIRST_DEPTH
        # This fit also checks the data and the penalty, before anything else reads them.
        with one_blas_thread():
            null = problem.path(penalty, fractions=_FRACTIONS[:1], warn=False)
        self.sizes, outputs = null.n_features, null.n_outputs
        starts = np.cumsum([0, *self.sizes])
        self.feature = np.hstack([np.tile(np.arange(a, b), outputs) for a, b in itertools.pairwise(starts)])
        total = len(self.feature)
        weights = penalty.standard_form(self.sizes, outputs)[1]
        self.unpenalised = weights == 0
        standardised = problem.options["standardize"]
        self.scale = weights * (problem.column_scales() if standardised else 1)
        if not by_set:
            self.members = sparse.csr_array((np.ones(total), (self.feature, np.arange(total))))
        elif Offer.SETS in penalty.offers:
            sets = penalty.resolve_sets(self.sizes, outputs)
            entries = np.ones(len(sets.indices)), sets.indices.copy(), sets.indptr.copy()
            self.members = sparse.csr_array(entries, shape=(len(sets), total))
        else:
            raise ValueError(f"by='set' needs a penalty with sets (SOS or Group), not {penalty!r}.")
        self.forced = self.members @ (weights > 0) == 0

    def first(self, q: int, rows: Rows) -> Entries:
        """The first q candidates to enter. Of those that enter at the same alpha, the larger come first."""
        depth, problem = self.depth, self.problem.pinned(rows)
        while True:
            fit = problem.path(self.penalty, rows, fractions=_FRACTIONS[:depth], warn=False)
            if self.by_set and fit.set_norms is not None:
                strength = fit.set_norms[:, : len(self.forced)].tocoo()
            else:
                strength = ((fit.coef * self.scale).power(2) @ self.members.T).tocoo()
            order = np.lexsort((-strength.data, strength.row))
            order = order[(strength.data[order] > 0) & ~self.forced[strength.col[order]]]
            entries = order[np.sort(np.unique(strength.col[order], return_index=True)[1])[:q]]
            if len(entries) == q or depth >= len(_FRACTIONS):
                needed = int(strength.row[entries].max(initial=0)) + 1
                return Entries(strength.col[entries], needed, int(fit.n_iter.max()), fit.converged[:needed].all())
            depth += depth // 2

    def calibrate(self, q: int, rows: Rows) -> None:
        """Learn from one subset how far down the path to go, so that most need only one fit."""
        self.depth = self.first(q, rows).n_alphas + 3

    def feature_maxima(self, values: np.ndarray) -> np.ndarray:
        """For each feature, the largest value among the candidates that hold it. Unpenalised ones get 1."""
        members, maxima = self.members.tocoo(), np.zeros(sum(self.sizes))
        np.maximum.at(maxima, self.feature[members.col], values[members.row])
        maxima[np.bincount(self.feature, ~self.unpenalised) == 0] = 1
        return maxima
