"""glum: iteratively reweighted least squares, with coordinate descent on the Hessian."""

import itertools
from collections.abc import Callable
from typing import Any

import glum
import numpy as np
import pandas as pd
import tabmat

from ..problem import Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    X = _with_factors(problem) if mode == "factors" else problem.X
    X = X.toarray(order="F") if mode == "dense" else X
    family = glum.TweedieDistribution(2.0 if problem.loss == "gamma" else problem.parameter)
    options = {"family": family, "link": "log", "l1_ratio": problem.l1_ratio, "max_iter": 10**4}

    def solve(tol: float) -> dict[str, Any]:
        model = glum.GeneralizedLinearRegressor(
            alpha=list(problem.alphas), alpha_search=True, gradient_tol=tol, **options
        )
        model.fit(X, problem.y)
        return {"coef": model.coef_path_, "intercept": model.intercept_path_}

    return solve


def _with_factors(problem: Problem) -> Any:
    """X in glum's own form, which keeps a factor as its codes."""
    edges = problem.X.shape[1] - np.cumsum([0, *problem.levels[::-1]])[::-1]
    parts = [tabmat.DenseMatrix(problem.X[:, : edges[0]].toarray(order="F"))]
    for first, stop in itertools.pairwise(edges):
        codes = pd.Categorical.from_codes(problem.X[:, first:stop].tocsr().indices, range(stop - first))
        parts.append(tabmat.CategoricalMatrix(codes))
    return tabmat.SplitMatrix(parts)
