"""scikit-survival: coordinate descent for Cox regression with Breslow's ties, in C++."""

from collections.abc import Callable
from typing import Any

from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

from ..problem import Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    y = Surv.from_arrays(problem.events > 0, problem.y)

    def solve(tol: float) -> dict[str, Any]:
        model = CoxnetSurvivalAnalysis(alphas=problem.alphas, l1_ratio=problem.l1_ratio, tol=tol, max_iter=10**9)
        return {"coef": model.fit(problem.X, y).coef_.T}

    return solve
