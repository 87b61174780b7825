"""skglm: working sets and Anderson acceleration, in numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from skglm import datafits, penalties, solvers
from skglm.utils.data import grp_converter

from ..problem import Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    if problem.penalty == "slope":
        return _slope(problem)
    X, y, (n, p) = problem.X, problem.y, problem.X.shape
    solver, datafit = solvers.AndersonCD, datafits.Quadratic()
    penalty = {
        "mcp": partial(penalties.MCPenalty, gamma=problem.gamma),
        "scad": partial(penalties.SCAD, gamma=problem.gamma),
    }.get(problem.penalty, penalties.L1)
    if problem.l1_ratio < 1:
        penalty = partial(penalties.L1_plus_L2, l1_ratio=problem.l1_ratio)
    if problem.loss == "logistic":
        solver, datafit, y = solvers.ProxNewton, datafits.Logistic(), 2 * y - 1
    if problem.penalty == "group":
        indices, starts = grp_converter(problem.group_size, p)
        weights = np.sqrt(np.diff(starts))
        solver, datafit = solvers.GroupBCD, datafits.QuadraticGroup(starts, indices)
        penalty = partial(penalties.WeightedGroupL2, weights=weights, grp_ptr=starts, grp_indices=indices)
    needs_intercept = problem.is_sparse or problem.loss != "squared"

    def solve(tol: float) -> dict[str, Any]:
        method = solver(tol=tol, max_iter=1000, fit_intercept=needs_intercept)
        w, margin = np.zeros(p + needs_intercept), np.zeros(n)  # updated in place: each fit starts warm
        path = np.array([method.solve(X, y, datafit, penalty(a), w, margin)[0].copy() for a in problem.alphas])
        return {"coef": path[:, :p], "intercept": path[:, p] if needs_intercept else None}

    return solve


def _slope(problem: Problem) -> Callable[[float], dict[str, Any]]:
    """Its one solver for SLOPE is FISTA, which fits no intercept."""
    X, y = problem.X, problem.y

    def solve(tol: float) -> dict[str, Any]:
        method, path = solvers.FISTA(max_iter=10**6, tol=tol, opt_strategy="fixpoint"), [np.zeros(X.shape[1])]
        for alpha in problem.alphas:
            penalty = penalties.SLOPE(alpha * problem.sequence)
            path.append(method.solve(X, y, datafits.Quadratic(), penalty, path[-1], X @ path[-1])[0])
        return {"coef": np.array(path[1:])}

    return solve
