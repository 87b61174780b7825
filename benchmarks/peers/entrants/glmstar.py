"""glmstar: glmnet's C++ paths, from Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from glmnet import paths
from glmnet.paths.fastnet import FastNetControl

from ..problem import Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    options = {"alpha": problem.l1_ratio, "lambda_values": problem.alphas, "standardize": False}
    method = {"logistic": paths.LogNet, "poisson": paths.FishNet}.get(problem.loss, paths.MultiGaussNet)
    if problem.loss == "multinomial":
        method, options["grouped"] = paths.MultiClassNet, problem.penalty == "joint"
    elif problem.loss == "squared" and problem.y.ndim == 1:
        method, options["covariance"] = paths.GaussNet, mode == "covariance"

    def solve(tol: float) -> dict[str, Any]:
        control = FastNetControl(thresh=tol, maxit=10**9, fdev=0, devmax=1)  # no early stopping
        model = method(control=control, nlambda=len(problem.alphas), **options).fit(problem.X, problem.y)
        coef = np.atleast_3d(model.coefs_).transpose(0, 2, 1)
        return {"coef": coef.reshape(len(coef), -1), "intercept": model.intercepts_}

    return solve
