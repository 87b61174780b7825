"""The debiased lasso for two classes, counts and survival times.

A lasso selects features, which are refitted with little penalty. Each feature then gets a line of margins along
which its own coefficient changes and the others make up for it, and is estimated and tested along that line.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from soslasso.inference.debiasing import DebiasedFit, nodewise_groups, nodewise_scores
from soslasso.inference.information import Information, Span, curved
from soslasso.inference.profile import Profiles, profile
from soslasso.inference.saddlepoint import non_normal_p_values
from soslasso.losses.base import Variance
from soslasso.losses.evaluate import Derivatives, evaluate
from soslasso.losses.survival import stratum_numbers
from soslasso.resampling.executors.threads import parallel_map
from soslasso.resampling.problem import Problem
from soslasso.resampling.two_stage import refit
from soslasso.runtime.arrays import Bools, Floats, Ints
from soslasso.solvers import PathResult

_RELAX = 0.1  # the share of alpha that the refit keeps, so that it stays finite
_NEARLY_UNPENALISED = 1e-3  # likewise, where every feature is fitted
_EVENTS_PER_FEATURE = 5  # with as many, every feature is
_MOST_ROUNDS = 20
_SETTLED = 0.02  # the relative change in alpha that is not worth another round
_NO_INFORMATION = 1e-9  # of a column's own
_ONE_ROW = 0.9  # a feature gets no test if one row holds this share of its information
_LEAST_SPARE = 1e-3  # of one less a row's leverage


class _Tests(NamedTuple):
    features: Ints
    estimates: Floats
    errors: Floats
    p_values: Floats


def debias_likelihood(
    problem: Problem, penalty_level: float | None, nodewise_level: float | None, n_jobs: int | None
) -> tuple[DebiasedFit, Floats, float]:
    """Every coefficient of one unweighted task with dense, standardised X. Also p-values, and the intercept.

    Where a feature nearly separates the rows, its p-value is smaller than its standard error would give.
    """
    first = _FirstFit(problem, penalty_level)
    p = len(first.coef)
    fit = DebiasedFit(np.zeros(p), np.full(p, np.inf), first.coef, float(np.sqrt(first.dispersion)), np.inf)
    p_values = np.ones(p)
    groups = nodewise_groups(len(first.used), len(first.margin))
    for tests in parallel_map(partial(first.test, nodewise_level), groups, n_jobs, description="Debiasing"):
        fit.coef[tests.features], fit.standard_error[tests.features] = tests.estimates, tests.errors
        p_values[tests.features] = tests.p_values
        fit.widen(tests.features, tests.p_values)
    return fit, p_values, first.intercept


class _FirstFit:
    """The sparse fit, and the columns under its curvature.

    Attributes
    ----------
    used : the features that vary where it matters. The other arrays count only these.
    selected : those that the fit estimates.
    known : marks those that are neither aliased nor separating.
    """

    def __init__(self, problem: Problem, level: float | None) -> None:
        self.problem, self.loss, X = problem, problem.loss, problem.X[0]
        n, p = X.shape
        self.response = self.loss.on_rows(problem.targets[0], np.ones(n))
        null = self._evaluate(problem.path(None, fractions=[1.0]))
        self.events = float(min(null.diagonal.sum(), n))  # about the rarer class's rows, or the total count
        self.fits_all = self.events >= _EVENTS_PER_FEATURE * p
        fit = self._sparse_fit((level or np.sqrt(2 * np.log(max(p, 2)))) / np.sqrt(n), null)
        self.coef, self.intercept = fit.task_coef(0)[0], float(fit.intercept[0])
        local = self._evaluate(fit)
        self.curvature = self.response.curvature(local)

        self.has_intercept = problem.options["fit_intercept"] and self.loss.has_intercept
        self._weigh_columns(X, local.diagonal)
        self.selected = np.flatnonzero(self.fits_all | (self.coef[self.used] != 0))
        chosen = X[:, self.used[self.selected]] if len(self.selected) else np.zeros((n, 1))
        self.span = Span(chosen, self.has_intercept, centre=not self.loss.has_intercept)
        self.information = Information(self.span, self.curvature, 0.0)
        self.known = np.ones(len(self.used), bool)
        self.known[self.selected] = (self.span.identified & ~self.information.flat_terms())[1:][: len(self.selected)]
        self.leverage = (self.span.margins(self.information.root) ** 2).sum(axis=0) * local.diagonal
        self.dispersion = 1.0
        if self.loss.variance == Variance.LEAST:
            pearson = np.sum(local.residual**2 / local.diagonal)
            self.dispersion = max(pearson / max(n - len(self.information.root), 1), 1.0)

    def _evaluate(self, fit: PathResult) -> Derivatives:
        self.margin = self.problem.margins(fit, self.problem.all_rows())[0].ravel()
        return evaluate(self.response, self.margin)[1]

    def _sparse_fit(self, level: float, null: Derivatives) -> PathResult:
        """A lasso whose alpha is `level` times its own residuals' root mean square, and then its refit."""
        wanted = level * _root_mean_square(null.residual)
        if self.fits_all:
            return self.problem.path(None, alphas=[_NEARLY_UNPENALISED * wanted])
        for _ in range(_MOST_ROUNDS):
            fit = self.problem.path(None, alphas=[wanted], polish=False)
            alpha, wanted = wanted, level * _root_mean_square(self._evaluate(fit).residual)
            if abs(wanted - alpha) <= _SETTLED * alpha:
                break
        return refit(self.problem, fit, [0], [_RELAX])

    def _weigh_columns(self, X: Floats, curvature: Floats) -> None:
        """Centre the columns, and give them norm 1 under the rows' curvatures."""
        n, strata = len(X), np.zeros(len(X), np.int64)
        if self.loss.couples_rows:  # a row's curvature would give away its own time
            curvature, strata = np.full(n, curvature.mean()), stratum_numbers(self.problem.targets[0])
        columns = X.T.astype(float, order="C")
        raw = columns**2 @ curvature
        if self.has_intercept or self.loss.couples_rows:
            totals = np.bincount(strata, curvature)[strata]
            shares = np.divide(curvature, totals, out=np.zeros(n), where=totals > 0)
            columns -= (columns @ sparse.csr_array((shares, (np.arange(n), strata))))[:, strata]
        squares = columns**2 @ curvature
        self.used = np.flatnonzero(squares > _NO_INFORMATION**2 * raw)
        self.norms = np.sqrt(squares[self.used])
        self.columns = columns[self.used] / self.norms[:, None]
        self.weighted = self.columns * np.sqrt(curvature)

    def _scores(self, nodes: Ints, level: float | None) -> tuple[Floats, Bools]:
        """Each node's column, less its lasso on the others and all that the other selected ones can explain."""
        span, information = self.span, self.information
        scores, known = self.columns[nodes], self.known[nodes]
        if not self.fits_all:
            fits, aliased = nodewise_scores(self.weighted, level, nodes)
            scores, known = scores - fits.coef @ self.columns, known & ~aliased
        pulled = curved(self.curvature, scores)
        scores = scores - span.margins(information.solve(span.products(pulled)))
        # That also took away a selected node's own direction, which must go back.
        inside = np.isin(nodes, self.selected) & known
        own = span.margins(information.solve(span.terms[1 + self.selected.searchsorted(nodes[inside])]))
        scores[inside] += own * (_dots(own, pulled[inside]) / _dots(own, curved(self.curvature, own)))[:, None]
        return scores, known

    def _dispersions(self, lines: Floats, found: Profiles) -> Floats | float:
        """What the likelihood ratios are divided by.

        Cox's run high by up to two over the number of rows on which a feature rests. For counts it is the larger of
        the whole fit's dispersion and that of those rows.
        """
        if self.loss.couples_rows:
            shares = lines**2 * found.null_curvatures
            return 1 + 2 * _dots(shares, shares) / shares.sum(axis=1) ** 2
        if self.loss.variance != Variance.LEAST:
            return 1.0
        leverage = np.maximum(lines**2 * found.curvatures / found.information[:, None], self.leverage)
        inflated = lines * found.residuals / np.maximum(1 - leverage, _LEAST_SPARE)
        return np.maximum(self.dispersion, _dots(inflated, inflated) / found.information)

    def _score_without(self, line: Floats, coef: float) -> float:
        """The score statistic of a selected feature, at the intercept that is best without it.

        Its line is a tangent, and with few events misses that intercept by far.
        """
        margin, n = self.margin - coef * line, len(line)
        margin += self.loss.intercept(self.response.y[None], margin[None], np.full(n, 1 / n))
        local = evaluate(self.response, margin)[1]
        centred = line - np.average(line, weights=local.diagonal)
        return float((centred @ local.residual) ** 2 / (centred**2 @ local.diagonal))

    def test(self, level: float | None, nodes: Ints) -> _Tests:
        """Those of the nodes that the data can support a test of."""
        scores, known = self._scores(nodes, level)
        pulled = curved(self.curvature, scores)
        gain, size = _dots(pulled, self.columns[nodes]), _dots(pulled, scores)
        known &= np.minimum(gain, size) > _NO_INFORMATION
        features = self.used[nodes[known]]
        lines = scores[known] * (gain[known] / size[known] * self.norms[nodes[known]])[:, None]
        found = profile(self.response, self.margin, lines, self.coef[features])
        # Each fitted coefficient makes the margins a little too sure of themselves.
        dispersion = self._dispersions(lines, found) * (1 + len(self.selected) / (self.events or 1.0))
        # The ratio runs high with few events, and the score statistic with few carriers.
        by_score = _dots(lines, found.null_residuals) ** 2 / found.null_information
        for at in np.flatnonzero(self.coef[features]) if self.has_intercept else ():
            by_score[at] = min(by_score[at], self._score_without(lines[at], self.coef[features[at]]))
        p_values = special.chdtrc(1, np.fmin(found.chi_squared, by_score) / dispersion)
        p_values = np.maximum(p_values, non_normal_p_values(lines, found.null_residuals, len(self.used)))
        shares = lines**2 * found.null_curvatures
        kept = shares.max(axis=1) < _ONE_ROW * shares.sum(axis=1)
        errors = np.sqrt(dispersion / found.information)
        return _Tests(features[kept], found.estimate[kept], errors[kept], p_values[kept])


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->i", left, right)


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
