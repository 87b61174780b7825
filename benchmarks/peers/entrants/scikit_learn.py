"""scikit-learn: coordinate descent with gap safe screening, and SAGA for logistic loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import linear_model

from ..problem import Problem

UNLIMITED = 10**6


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    splits = problem.splits() if problem.work == "cv" else None
    if mode == "saga":
        return _logistic(problem, splits)
    X, y, centring = problem.X, problem.y, problem.sparse_centring()
    # X is centred already, so the centring in place that spares a copy leaves it as it is.
    options = {"precompute": mode == "covariance", "max_iter": UNLIMITED, "copy_X": False}

    def path(tol: float) -> dict[str, Any]:
        grid = {"alphas": problem.alphas, "l1_ratio": problem.l1_ratio}
        coef = np.moveaxis(linear_model.enet_path(X, y, tol=tol, **grid, **options, **centring)[1], -1, 0)
        coef = coef.reshape(len(coef), -1)
        return {"coef": coef, "intercept": -coef @ centring["X_offset"] if centring else None}

    def fit(tol: float) -> dict[str, Any]:
        match problem.work:
            case "cv":
                model = linear_model.ElasticNetCV(alphas=problem.alphas, cv=splits, n_jobs=problem.cores, tol=tol)
                model.set_params(l1_ratio=problem.l1_ratio, **options)
            case "fit" if problem.penalty == "joint":
                model = linear_model.MultiTaskLasso(problem.alphas[0], tol=tol, max_iter=UNLIMITED, copy_X=False)
            case "fit" if problem.l1_ratio == 0:
                model = linear_model.Ridge(problem.alphas[0] * len(y), tol=tol)
            case "fit":
                model = linear_model.ElasticNet(problem.alphas[0], l1_ratio=problem.l1_ratio, tol=tol, **options)
            case "ridge-cv":
                model = linear_model.RidgeCV(problem.alphas, gcv_mode=mode)
            case _:
                model = linear_model.LinearRegression()
        model.fit(X, y)
        return {
            "coef": model.coef_.reshape(1, -1),
            "intercept": model.intercept_,
            "chosen": getattr(model, "alpha_", None),
        }

    return path if problem.work == "path" else fit


def _logistic(problem: Problem, splits: Any) -> Callable[[float], dict[str, Any]]:
    X, y = problem.X.tocsr() if problem.is_sparse else np.ascontiguousarray(problem.X), problem.y
    options = {"solver": "saga", "max_iter": UNLIMITED, "random_state": 0}

    def path(tol: float) -> dict[str, Any]:
        model = linear_model.LogisticRegression(l1_ratio=problem.l1_ratio, warm_start=True, tol=tol, **options)
        fits = (model.set_params(C=1 / (len(y) * alpha)).fit(X, y) for alpha in problem.alphas)
        rows = np.array([np.r_[fit.intercept_, fit.coef_[0]] for fit in fits])
        return {"coef": rows[:, 1:], "intercept": rows[:, 0]}

    def cross_validate(tol: float) -> dict[str, Any]:
        trained_on = len(splits[0][0])
        grid = {"Cs": 1 / (trained_on * problem.alphas), "l1_ratios": [1.0], "scoring": "neg_log_loss"}
        model = linear_model.LogisticRegressionCV(cv=splits, n_jobs=problem.cores, tol=tol, **grid, **options)
        model.fit(X, y)
        return {"coef": model.coef_, "chosen": 1 / (trained_on * np.ravel(model.C_)[0])}

    return path if problem.work == "path" else cross_validate
