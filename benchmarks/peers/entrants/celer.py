"""celer: working sets and dual extrapolation, in Cython."""

from collections.abc import Callable
from typing import Any

import numpy as np
from celer import celer_path

from ..problem import Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    X, y, size = problem.X, problem.y, problem.group_size
    options = {"pb": "lasso", "alphas": problem.alphas, "l1_ratio": problem.l1_ratio, "prune": True}
    if problem.penalty == "group":
        options |= {"pb": "grouplasso", "groups": size, "alphas": problem.alphas * np.sqrt(size)}
    centring = problem.sparse_centring()

    def solve(tol: float) -> dict[str, Any]:
        coef = celer_path(X, y, tol=tol, max_iter=1000, **options, **centring)[1].T
        return {"coef": coef, "intercept": -coef @ centring["X_offset"] if centring else None}

    return solve
