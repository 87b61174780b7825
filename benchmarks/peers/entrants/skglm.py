"""skglm: working sets and Anderson acceleration, in numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from skglm import datafits, penalties, solvers
from skglm.utils.data import grp_converter

from ..problem import Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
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
