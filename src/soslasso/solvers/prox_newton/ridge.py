"""A whole ridge path of dense least squares, from one eigendecomposition of each task's smaller side."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from soslasso.runtime.arrays import Floats
from soslasso.solvers import heuristics
from soslasso.solvers.inner import Attempt, Run, Working
from soslasso.solvers.newton_system import whitened
from soslasso.solvers.terms import ElasticTerm

_ENTRIES_AT_ONCE = 1 << 21


class _Spectrum:
    """Of Z: one part's columns, as rows, times the roots of the rows' weights and over those of their own."""

    def __init__(self, working: Working, a: int, b: int, lo: int, hi: int) -> None:
        self._scale, self._by_rows = working.term.weights[a:b] ** -0.5, b - a > hi - lo
        if self._by_rows:
            gram = sum(Z.T @ Z for _, Z in self._slices(working, a, b, lo, hi))
        else:
            whole = np.concatenate([Z for _, Z in self._slices(working, a, b, lo, hi)])
            gram = whole @ whole.T
        values, self._vectors = eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
        self._values = np.maximum(values, 0.0)

    def _slices(self, working: Working, a: int, b: int, lo: int, hi: int) -> Iterator[tuple[slice, Floats]]:
        root, count = np.sqrt(working.regression.response.weight), 1 + _ENTRIES_AT_ONCE // (hi - lo)
        for first in range(0, b - a, count):
            some = slice(first, first + count)
            yield some, whitened(working.columns, working.all[a:b][some], root, root[:0], self._scale[some], lo, hi)

    def solve(self, attempt: Attempt, alphas: Floats, a: int, b: int, lo: int, hi: int) -> None:
        """Fill in that part's share of the attempt."""
        working, response = attempt.working, attempt.working.regression.response
        root = np.sqrt(response.weight[lo:hi])
        target = root * response.y[lo:hi]
        pull = target
        if not self._by_rows:
            pull = self._scale * working.correlate(response.weight * response.y, working.all[a:b])
        solved = (pull @ self._vectors / (self._values + alphas[:, None])) @ self._vectors.T
        errors = np.tile(target, (len(alphas), 1))
        for some, Z in self._slices(working, a, b, lo, hi):
            scaled = solved @ Z.T if self._by_rows else solved[:, some]
            attempt.coef[:, a:b][:, some] = scaled * self._scale[some]
            errors -= scaled @ Z
        attempt.dual[:, lo:hi] = errors * root
        attempt.loss += 0.5 * np.einsum("ij,ij->i", errors, errors)


class SpectralRidge:
    """It answers each alpha once. One that comes back fell short by rounding, and needs another method."""

    def __init__(self) -> None:
        self._spectra: dict[bytes, _Spectrum] = {}
        self._reached = np.inf

    def pays(self, working: Working[ElasticTerm], run: Run) -> bool:
        regression, term = working.regression, working.term
        plain = term.ridge and term.has_gap and not term.bounded and bool(term.weights.all())
        if not (plain and regression.loss.quadratic and not regression.stack.sparse and run.alphas[0] < self._reached):
            return False
        side = max(min(b - a, hi - lo) for a, b, lo, hi in working.spans(working.all))
        entries = working.columns.size.sum() / len(regression.stack.designs)
        cost = side**3 + side * entries / regression.stack.n_outputs / heuristics.GRAM_SPEED
        worth = heuristics.RIDGE_PASSES * len(run.alphas) * entries
        return bool(self._spectra) or (len(run.alphas) > 2 and side <= heuristics.LARGEST_SPECTRUM and cost < worth)

    def solve(self, working: Working[ElasticTerm], run: Run) -> Attempt:
        attempt, stack = Attempt.blank(working, len(run.alphas)), working.regression.stack
        for block, (a, b, lo, hi) in enumerate(working.spans(working.all)):
            if a == b:
                response = working.regression.response
                attempt.dual[:, lo:hi] = residual = (response.weight * response.y)[lo:hi]
                attempt.loss += 0.5 * residual @ response.y[lo:hi]
                continue
            features = working.ids[a:b] - stack.column_edges[block]
            key = np.r_[block // stack.n_outputs, features, working.term.weights[a:b]].tobytes()  # responses share it
            if key not in self._spectra:
                self._spectra[key] = _Spectrum(working, a, b, lo, hi)
            self._spectra[key].solve(attempt, run.alphas, a, b, lo, hi)
        attempt.penalty[:], attempt.n_iter[:] = working.term.values(attempt.coef, run.alphas[:, None]), 1
        self._reached = run.alphas[-1]
        return attempt
