"""One data set and one penalty, made ready to be solved at any alphas."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data import Dataset
from soslasso.data.names import bounds_by_name, by_feature, penalty_by_name
from soslasso.losses.evaluate import evaluate
from soslasso.penalties import Penalty, get_penalty
from soslasso.penalties.base import flatten
from soslasso.runtime.arrays import Floats, finite_floats, number_in, one_of, whole_number
from soslasso.runtime.progress import progress
from soslasso.solvers import grid, heuristics
from soslasso.solvers.binding import Binding, without_penalty
from soslasso.solvers.choice import new_solver, read_solver
from soslasso.solvers.free_columns import settle
from soslasso.solvers.inner import Coefficients, Working
from soslasso.solvers.proximal import Proximal
from soslasso.solvers.regression import Regression
from soslasso.solvers.spectrum import ridge_span
from soslasso.solvers.terms import Term
from soslasso.solvers.walk import CertifiedFit, Walk

_ANY_ALPHA = grid.Steps(np.ones(1), np.ones(1, bool), np.ones(1, bool))  # for a term with no penalty
_NOISE = 100  # times the slack: a smaller gradient is rounding


class Fitter:
    """`data` is a dataset's training view, and the options are `path`'s. About `n_alphas` will be asked for."""

    def __init__(
        self, data: Dataset, penalty: Penalty | str | None, n_alphas: int, *,
        fit_intercept: bool = True, standardize: bool = False, bounds: Any = None, coef_init: Any = None,
        max_iter: int | None = None, tol: float = 1e-6, polish: bool | None = None, solver: str | Proximal = "auto",
        max_size: int | None = None,
    ) -> None:  # fmt: skip
        self._proximal, self.tol = read_solver(solver), number_in(tol, "tol", 0)
        self.max_size = None if max_size is None else whole_number(max_size, "max_size", least=0)
        self._polish = polish if polish is None else one_of(polish, "polish", (True, False, None))
        penalty = penalty_by_name(get_penalty(penalty), data)
        binding = Binding(penalty, bounds_by_name(bounds, data), data)
        self.regression = Regression.of(data, bool(fit_intercept), bool(standardize), binding.stretch, n_alphas)
        self.penalty = penalty.with_defaults(self.regression.loss.usual_curvature)
        self.term, self.box = binding.term(self.regression), binding.box
        self._solver = new_solver(self.regression, binding.penalty, self._proximal)
        self.max_iter = self._solver.max_iter if max_iter is None else whole_number(max_iter, "max_iter")
        self._start = None if coef_init is None else self._read_start(by_feature(coef_init, data, "coef_init"))
        self.null, self._null_z = self._fit_null()
        self._walk: Walk | None = None

    def _read_start(self, coef_init: Any) -> Coefficients:
        regression, term, stack = self.regression, self.term, self.regression.stack
        given = finite_floats(flatten(coef_init.toarray() if sparse.issparse(coef_init) else coef_init), "coef_init")
        wanted = stack.n_columns - len(stack.intercepts)
        if len(given) != wanted:
            raise ValueError(f"coef_init has {len(given)} values, but there are {wanted} coefficients.")
        coef = (stack.with_intercepts(given, 0.0) / regression.factor * (term.norm > 0)).clip(term.lower, term.upper)
        if stack.ones:
            coef[stack.intercepts] = self._best_intercepts(coef)
        ids = coef.nonzero()[0]
        return Coefficients(ids, coef[ids], term.set_numbers, term.set_norms(coef))

    def _best_intercepts(self, coef: Floats) -> Floats:
        """For these coefficients, whose own intercepts are 0."""
        regression, stack = self.regression, self.regression.stack
        ids = np.union1d(coef.nonzero()[0], stack.intercepts)
        working, intercepts = Working(regression, self.term.restrict(ids), ids), ids.searchsorted(stack.intercepts)
        given = working.margin(coef[ids])
        guess = regression.intercepts_beside(given)
        near = given + guess.repeat(np.diff(stack.row_edges))
        best, _, _ = settle(regression, working.columns, intercepts, working.parts, near)
        return guess + (best - near)[stack.row_edges[:-1]]

    def _fit_null(self) -> tuple[CertifiedFit, Floats]:
        """The fit of the unpenalised columns alone, and the gradients there."""
        regression, term = self.regression, self.term
        intercepts = Coefficients(regression.stack.intercepts, regression.start)
        forced = term.bounded and term.origin.any()
        if regression.exact_start and len(term.unpenalised) == len(intercepts.ids) and not forced:
            null = CertifiedFit(intercepts, regression.start_loss, regression.start_loss, 0.0, 0.0, True, 0, None)
            return null, regression.stack.correlate(regression.start_residual[None])[0]
        coef = term.origin.copy()
        coef[intercepts.ids] = intercepts.values
        pinned, ids = without_penalty(term, pinned=True), coef.nonzero()[0]
        solver, start = new_solver(regression, pinned.penalty), Coefficients(ids, coef[ids])
        walk = Walk(pinned, solver, start, 1.0, 0 * coef, self.tol, heuristics.NULL_MAX_ITER)
        return walk.solve(_ANY_ALPHA, heuristics.NULL_GAP)[0], walk.planner.z

    def intercepts_loss(self) -> float:
        """That of the best model with no features, not even unpenalised ones."""
        stack, null = self.regression.stack, self.null.coefficients
        if self.regression.exact_start:
            return self.regression.start_loss
        if not null.size(stack.intercepts):
            return self.null.loss
        return self._objective(Coefficients(stack.intercepts, self._best_intercepts(np.zeros(stack.n_columns))), 0.0)

    @cached_property
    def alpha_max(self) -> float:
        """The least alpha that holds every penalised coefficient at its origin: 0 if any does, or infinity."""
        size = self.term.outward(self._null_z)
        size[size <= _NOISE * self.regression.slack * self.term.norm] = 0.0
        top = float(self.term.levels(size, 0.0).max())
        return np.inf if top > 0 and self.term.ridge else top

    def span(self) -> tuple[float, float]:
        """The default grid's largest alpha, and the ratio of its smallest to that."""
        if self.term.ridge:
            top, bottom = ridge_span(self.regression, self.term.weights)
            return top, min(bottom / top, grid.SHORTEST_RIDGE_SPAN)
        return self.alpha_max or 1.0, grid.default_ratio(self.regression.data)

    def solve(self, alphas: Floats, until: Callable[[CertifiedFit], bool] | None = None) -> list[CertifiedFit]:
        """The fits at these alphas, in their order. A later call starts from the last of them.

        The largest alpha whose fit is over `max_size` is left out, and so are all below it. So are those
        soon after a fit of which `until` is true.
        """
        falling = sorted(set(alphas.tolist()), reverse=True)
        polish = self._polish
        if polish is None:  # a single fit's coefficients are read closely, and the last digits cost it little
            polish = len(falling) == 1 and self.term.convex and not self._solver.first_order
        aim = self.tol * heuristics.POLISHING if polish else self.tol

        penalised = np.count_nonzero(self.term.weights) > 0
        empty = [alpha for alpha in falling if alpha >= self.alpha_max and (alpha > 0 or not penalised)]
        if self._start is not None and not self.term.convex and penalised:
            empty = []
        inner = [alpha for alpha in falling[len(empty) :] if alpha > 0]
        found: dict[float, CertifiedFit] = {}
        if empty:
            found.update(zip(empty, self._empty_fits(np.array(empty)), strict=True))
        if inner:
            found.update(zip(inner, self._walk_down(np.array(inner), aim, until), strict=False))
        if len(found) == len(falling) - 1 and falling[-1] == 0 and not any(map(self._too_large, found.values())):
            start = found[inner[-1]].coefficients if inner else self._start or self.null.coefficients
            found[0] = self._fit_unpenalised(start, aim)
        if self.max_size is not None:
            found = self._within_size(found)
        return [found[alpha] for alpha in alphas.tolist() if alpha in found]

    def _too_large(self, fit: CertifiedFit) -> bool:
        return self.max_size is not None and fit.coefficients.size(self.regression.stack.intercepts) > self.max_size

    def _within_size(self, found: dict[float, CertifiedFit]) -> dict[float, CertifiedFit]:
        kept = dict(itertools.takewhile(lambda entry: not self._too_large(entry[1]), found.items()))
        if not kept:
            size = found[max(found)].coefficients.size(self.regression.stack.intercepts)
            raise ValueError(
                f"max_size={self.max_size}, but at the largest alpha, {max(found):g}, the model already has "
                f"{size} nonzero coefficients."
            )
        return kept

    def _empty_fits(self, alphas: Floats) -> list[CertifiedFit]:
        """The null fit, at alphas where it is the solution."""
        null = self.null
        if self._solver.first_order:
            null = null._replace(history=np.array([null.objective]))
        if not self.term.has_gap or not self.term.weights.any():
            return [null._replace(gap=np.nan)] * len(alphas)
        if null.n_iter == 0:  # it is exact, so its own residual is dual optimal
            return [null] * len(alphas)
        fits = self._walk_from(None).certify_here(alphas)
        return [fit._replace(history=null.history, n_iter=null.n_iter) for fit in fits]

    def _walk_from(self, start: Coefficients | None) -> Walk:
        """From the caller's start, which solves no known alpha, or else from the null fit."""
        if start is not None:
            return Walk(self.term, self._solver, start, np.inf, None, self.tol, self.max_iter)
        null = self.null.coefficients
        return Walk(self.term, self._solver, null, self.alpha_max, self._null_z, self.tol, self.max_iter)

    def _useful_start(self, alpha: float) -> Coefficients | None:
        """The caller's, unless the answer does not depend on it and the null fit is better. Far off, steps go wild."""
        if self._start is None or not self.term.convex or self._solver.first_order:
            return self._start
        objectives = [self._objective(start, alpha) for start in (self._start, self.null.coefficients)]
        return self._start if objectives[0] <= objectives[1] else None

    def _objective(self, found: Coefficients, alpha: float) -> float:
        working = Working(self.regression, self.term.restrict(found.ids), found.ids)
        coef, set_norms = found.on(working)
        return evaluate(self.regression.response, working.margin(coef))[0] + working.term.value(coef, set_norms, alpha)

    def _walk_down(
        self, alphas: Floats, aim: float, until: Callable[[CertifiedFit], bool] | None
    ) -> list[CertifiedFit]:
        if self._walk is None:
            self._walk = self._walk_from(self._useful_start(alphas[0]))
        regression, walk = self.regression, self._walk
        if not self.term.convex and self._start is None:
            steps = grid.nonconvex_steps(alphas, self.alpha_max, grid.default_ratio(regression.data))
        else:
            tiny = regression.loss.quadratic and regression.stack.n_columns <= heuristics.FEW_COLUMNS
            steps = grid.convex_steps(alphas, walk.planner.alpha, direct=tiny or self._solver.first_order)
        if len(steps.alphas) == 1:
            return walk.solve(steps, aim)
        with progress("Fitting", len(steps.alphas)) as advance:
            if until is not None:
                return walk.solve(steps, aim, advance, lambda fit: self._too_large(fit) or until(fit))
            return walk.solve(steps, aim, advance, None if self.max_size is None else self._too_large)

    def _fit_unpenalised(self, start: Coefficients, aim: float) -> CertifiedFit:
        term: Term = without_penalty(self.term, pinned=False)
        solver = new_solver(self.regression, term.penalty, self._proximal)
        walk = Walk(term, solver, Coefficients(start.ids, start.values), np.inf, None, self.tol, self.max_iter)
        return walk.solve(_ANY_ALPHA, aim)[0]
