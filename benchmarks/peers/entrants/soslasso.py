"""soslasso, through its public names."""

from collections.abc import Callable
from typing import Any

import numpy as np

import soslasso as sl
from soslasso import losses, penalties

from ..problem import HYPERPRIOR, Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    X, y, penalty, loss = arguments(problem)
    splits = problem.splits() if problem.work == "cv" else None

    def solve(tol: float) -> dict[str, Any]:
        if problem.work == "path" or (problem.work == "fit" and not _has_namesake(problem)):
            fit = sl.path(X, y, penalty, loss, alphas=problem.alphas, tol=tol)
            return {"coef": fit.coef, "intercept": fit.intercept}
        model = _estimator(problem, splits, tol).fit(X, y)
        if problem.work == "posterior":
            return {"draws": model.coef_draws_}
        chosen = model.alpha_ if problem.work in ("cv", "ridge-cv") else None
        return {"coef": model.coef_.reshape(1, -1), "intercept": model.intercept_, "chosen": chosen}

    return solve


def arguments(problem: Problem) -> tuple[Any, Any, penalties.Penalty, Any]:
    """`path`'s X, y, penalty and loss."""
    X, y = problem.tasks() if problem.penalty == "sos" else (problem.as_stored(), problem.y)
    if problem.loss == "cox":
        y = sl.Survival(y, problem.events, strata=problem.strata)
    with_parameters = {
        "cox": losses.Cox(problem.ties),
        "tweedie": losses.Tweedie(problem.parameter),
        "huber": losses.Huber(problem.parameter),
        "quantile": losses.Quantile(problem.quantile, problem.parameter),
    }
    return X, y, _penalty(problem), with_parameters.get(problem.loss, problem.loss)


def _penalty(problem: Problem) -> penalties.Penalty:
    p = problem.X.shape[1]
    match problem.penalty:
        case "sos":
            return penalties.SOS(sl.Sets.from_lists(problem.members.tolil().rows, p), problem.l1_ratio)
        case "group":
            return penalties.Group(sl.Sets.from_labels(np.arange(p) // problem.group_size))
        case "joint":
            return penalties.Group(np.arange(p), set_weights=np.ones(p))
        case "slope":
            return penalties.OWL("bh", q=0.1)
        case "mcp":
            return penalties.MCP(problem.gamma)
        case "scad":
            return penalties.SCAD(problem.gamma)
    return penalties.L1() if problem.l1_ratio == 1 else penalties.L1L2(problem.l1_ratio)


def _has_namesake(problem: Problem) -> bool:
    return problem.loss == "squared" and problem.penalty in ("l1", "joint")


def _estimator(problem: Problem, splits: Any, tol: float) -> Any:
    match problem.work:
        case "cv":
            options = {"alphas": problem.alphas, "cv": splits, "tol": tol, "n_jobs": problem.cores}
            if problem.loss in ("logistic", "multinomial"):
                return sl.SparseClassifierCV(_penalty(problem), **options)
            return sl.SparseRegressorCV(_penalty(problem), loss=problem.loss, **options)
        case "fit" if problem.penalty == "joint":
            return sl.MultiTaskLasso(problem.alphas[0], tol=tol)
        case "fit" if problem.l1_ratio < 1:
            return sl.ElasticNet(problem.alphas[0], l1_ratio=problem.l1_ratio, tol=tol)
        case "fit":
            return sl.Lasso(problem.alphas[0], tol=tol)
        case "constrained":
            return sl.ConstrainedLasso(problem.bound, tol=tol)
        case "pursuit":
            return sl.BasisPursuit(problem.bound, tol=tol)
        case "posterior":
            return sl.BayesianLasso(hyperprior=HYPERPRIOR, n_chains=1, n_draws=2000, random_state=0)
        case "ridge-cv":
            return sl.RidgeCV(problem.alphas)
    return sl.LinearRegression()
