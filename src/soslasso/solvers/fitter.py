"""One data set and one penalty, made ready to be solved at any alphas."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data import Dataset
from soslasso.data.names import bounds_by_name, by_feature, penalty_by_name
from soslasso.penalties import Penalty, get_penalty, latent
from soslasso.penalties.base import flatten
from soslasso.runtime.arrays import Floats, finite_floats, number_in, whole_number
from soslasso.runtime.progress import progress
from soslasso.solvers import grid
from soslasso.solvers.assembly import assemble
from soslasso.solvers.binding import Binding, without_penalty
from soslasso.solvers.descent.coordinate import Coordinate
from soslasso.solvers.descent.multipliers import Multipliers
from soslasso.solvers.descent.solver import Stepper
from soslasso.solvers.lasso.solver import ActiveSet
from soslasso.solvers.problem import Problem
from soslasso.solvers.proximal import Proximal, ProximalGradient
from soslasso.solvers.result import PathResult
from soslasso.solvers.set_term import SetTerm
from soslasso.solvers.solution import InnerSolver, Point, Solved
from soslasso.solvers.spectrum import ridge_span
from soslasso.solvers.terms import Term
from soslasso.solvers.walk import Walk

_NAMED_SOLVERS = {"auto": None, "ista": Proximal(accelerated=False), "fista": Proximal()}
_ONE, _YES = np.ones(1), np.ones(1, bool)


class Fitter:
    """`data` is a dataset's training view, and the options are `path`'s. About `n_alphas` will be asked for."""

    def __init__(
        self, data: Dataset, penalty: Penalty | None, n_alphas: int, *,
        fit_intercept: bool = True, standardize: bool = False, bounds: Any = None, coef_init: Any = None,
        max_iter: int | None = None, tol: float = 1e-6, solver: str | Proximal = "auto",
    ) -> None:  # fmt: skip
        if not isinstance(solver, Proximal) and (not isinstance(solver, str) or solver not in _NAMED_SOLVERS):
            raise ValueError(f"solver must be 'auto', 'ista', 'fista' or a Proximal, not {solver!r}.")
        self._proximal = solver if isinstance(solver, Proximal) else _NAMED_SOLVERS[solver]
        self.tol = number_in(tol, "tol", 0)
        self.max_iter = whole_number(
            (100_000 if self._proximal else 2000) if max_iter is None else max_iter, "max_iter"
        )
        names = data.feature_names
        self.penalty = penalty_by_name(get_penalty(penalty), names).with_defaults(data.loss.usual_curvature)
        binding = Binding(self.penalty, bounds_by_name(bounds, names), data)
        self.problem = Problem.of(data, bool(fit_intercept), bool(standardize), binding.stretch, n_alphas)
        self.term, self._box = binding.term(self.problem), binding.box
        self._start = None if coef_init is None else self._read_start(by_feature(coef_init, names, "coef_init"))
        self._null, self._null_z = self._fit_null()
        self._walk: Walk | None = None

    def _read_start(self, coef_init: Any) -> Point:
        problem, term, stack = self.problem, self.term, self.problem.stack
        given = finite_floats(flatten(coef_init.toarray() if sparse.issparse(coef_init) else coef_init), "coef_init")
        if len(given) != stack.n_columns - len(stack.intercepts):
            wanted = stack.n_columns - len(stack.intercepts)
            raise ValueError(f"coef_init has {len(given)} values, but there are {wanted} coefficients.")
        coef = (stack.with_intercepts(given, 0.0) / problem.factor * (term.norm > 0)).clip(term.lower, term.upper)
        coef[stack.intercepts] = problem.start
        ids = coef.nonzero()[0]
        if not isinstance(term, SetTerm):
            return Point(ids, coef[ids])
        eta = latent.multipliers(term.sets, coef, np.zeros(len(coef)))
        return Point(ids, coef[ids], term.sets.number, latent.split_norms(term.sets, coef, eta))

    def _fit_null(self) -> tuple[Solved, Floats]:
        """The fit of the unpenalised columns alone, and the gradients there."""
        problem, term = self.problem, self.term
        point = Point(problem.stack.intercepts, problem.start)
        forced = term.bounded and term.origin.any()
        if problem.exact_start and len(term.unpenalised) == len(point.ids) and not forced:
            null = Solved(point, problem.start_loss, problem.start_loss, 0.0, 0.0, True, 0, None)
            return null, problem.stack.correlate(problem.start_residual[None])[0]
        coef = term.origin.copy()
        coef[point.ids] = point.coef
        pinned, ids = without_penalty(problem, term, pinned=True), coef.nonzero()[0]
        walk = Walk(problem, pinned, ActiveSet(problem), Point(ids, coef[ids]), 1.0, 0 * coef, self.tol, 200)
        return walk.solve(_ONE, _YES, _YES, 1e-12)[0], walk.planner.z

    @cached_property
    def alpha_max(self) -> float:
        """The least alpha that holds every penalised coefficient at its origin: 0 if any does, or infinity."""
        size = self.term.outward(self._null_z)
        size[size <= 100 * self.problem.slack * self.term.norm] = 0.0
        top = float(self.term.levels(size, 0.0).max())
        return np.inf if top > 0 and self.term.ridge else top

    def span(self) -> tuple[float, float]:
        """The default grid's largest alpha, and the ratio of its smallest to that."""
        if self.term.ridge:
            top, bottom = ridge_span(self.problem, self.term.weights)
            return top, min(bottom / top, 0.1)
        return self.alpha_max or 1.0, grid.default_ratio(self.problem.data)

    def _new_walk(self, term: Term, start: Point) -> Walk:
        problem = self.problem
        solver: InnerSolver
        if self._proximal is not None:
            solver = ProximalGradient(problem, self._proximal)
        elif isinstance(term, SetTerm):
            solver = Stepper(problem, Multipliers)
        else:
            solver = ActiveSet(problem) if term.convex else Stepper(problem, Coordinate)
        alpha, z = (self.alpha_max, self._null_z) if start is self._null.point else (np.inf, None)
        return Walk(problem, term, solver, start, alpha, z, self.tol, self.max_iter)

    def solve(self, alphas: Floats) -> list[Solved]:
        """The fits at these alphas, in their order. A later call starts from the last of them."""
        # A single fit's coefficients are read closely, and the last digits cost it little.
        aim = self.tol if len(alphas) > 3 or self._proximal or not self.term.convex else 1e-6 * self.tol
        falling = sorted(set(alphas.tolist()), reverse=True)
        penalised = bool(self.term.weights.any())
        empty = [alpha for alpha in falling if alpha >= self.alpha_max and (alpha > 0 or not penalised)]
        if self._start is not None and not self.term.convex and penalised:
            empty = []
        inner = [alpha for alpha in falling[len(empty) :] if alpha > 0]
        found = dict(zip(empty, self._empty_fits(np.array(empty)) if empty else (), strict=True))
        if inner:
            found.update(zip(inner, self._walk_down(np.array(inner), aim), strict=True))
        if 0 not in found and falling[-1] == 0:
            start = found[inner[-1]].point if inner else self._start or self._null.point
            walk = self._new_walk(without_penalty(self.problem, self.term, pinned=False), Point(*start[:2]))
            found[0] = walk.solve(_ONE, _YES, _YES, aim)[0]
        return [found[alpha] for alpha in alphas.tolist()]

    def _empty_fits(self, alphas: Floats) -> list[Solved]:
        """The null fit, at alphas where it is the solution."""
        problem, null, term = self.problem, self._null, self.term
        history = np.array([null.objective]) if self._proximal else None
        if not term.has_gap or not term.weights.any():
            return [null._replace(gap=np.nan, history=history)] * len(alphas)
        if null.n_iter == 0:  # in closed form, so its own residual is dual optimal
            return [null._replace(history=history)] * len(alphas)
        walk = Walk(problem, term, ActiveSet(problem), null.point, self.alpha_max, self._null_z, self.tol, 1)
        return [fit._replace(history=history, n_iter=null.n_iter) for fit in walk.certify_here(alphas)]

    def _walk_down(self, alphas: Floats, aim: float) -> list[Solved]:
        if self._walk is None:
            self._walk = self._new_walk(self.term, self._start or self._null.point)
        direct = self._proximal is not None or (self.problem.quadratic and self.problem.stack.n_columns <= 50)
        if not self.term.convex and self._start is None:
            steps = grid.nonconvex_steps(alphas, self.alpha_max, grid.default_ratio(self.problem.data))
        else:
            steps = grid.convex_steps(alphas, self._walk.planner.alpha, direct=direct)
        if len(steps[0]) == 1:
            return self._walk.solve(*steps, aim)
        with progress("Fitting", len(steps[0])) as advance:
            return self._walk.solve(*steps, aim, advance)

    def result(self, alphas: Floats, fits: list[Solved]) -> PathResult:
        n_sets = int(self.term.set_numbers.max(initial=0)) + 1 if isinstance(self.term, SetTerm) else None
        return assemble(self.problem, self.penalty, self._box, n_sets, alphas, fits, self.alpha_max, self._null.loss)
