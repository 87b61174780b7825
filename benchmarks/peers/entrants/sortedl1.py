"""sortedl1: SLOPE by coordinate descent over clusters, with strong rules, in C++."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sortedl1 import Slope

from ..problem import Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    X, loss = problem.X, {"squared": "quadratic"}.get(problem.loss, problem.loss)
    X = sparse.csc_array(X) if problem.is_sparse else X
    whole_path = {"tol_dev_change": 0.0, "tol_dev_ratio": 1.0, "max_clusters": X.shape[1] + 1}
    needs_intercept = problem.is_sparse or problem.loss != "squared"

    def solve(tol: float) -> dict[str, Any]:
        model = Slope(lam=problem.sequence, fit_intercept=needs_intercept, loss=loss, tol=tol, solver=mode)
        path = model.path(X, problem.y, alphas=problem.alphas, **whole_path)
        return {"coef": np.reshape(path.coefs, (X.shape[1], -1)).T, "intercept": np.ravel(path.intercepts)}

    return solve
