"""adelie: group elastic net by block coordinate descent, in C++."""

from collections.abc import Callable
from functools import partial
from typing import Any

import adelie as ad
import numpy as np
from scipy import sparse

from ..problem import Problem

WHOLE_PATH = {"early_exit": False, "progress_bar": False, "max_iters": 10**9}


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    if mode == "duplicated":
        return _on_duplicated_columns(problem)
    X, y, (n, p) = problem.X, problem.y, problem.X.shape
    families = {"squared": ad.glm.gaussian, "logistic": ad.glm.binomial, "poisson": ad.glm.poisson}
    family = families.get(problem.loss, partial(_cox, problem))
    matrix = ad.matrix.sparse(X) if problem.is_sparse else X
    options = WHOLE_PATH | {"groups": np.arange(0, p, problem.group_size), "alpha": problem.l1_ratio}
    if problem.loss == "cox":
        options["intercept"] = False
    options["n_threads"] = problem.cores if mode == "threaded" else 1

    def solve(tol: float) -> dict[str, Any]:
        alphas, chosen = problem.alphas, None
        if mode == "covariance":
            state = ad.gaussian_cov((X.T @ X / n).T, y @ X / n, lmda_path=alphas, tol=tol, rdev_tol=0, **options)
            return {"coef": state.betas}
        if problem.work == "cv":
            grid = {"min_ratio": alphas[-1] / alphas[0], "lmda_path_size": len(alphas)}
            search = ad.cv_grpnet(X, family(y), n_folds=10, seed=0, tol=tol, irls_tol=tol, **grid, **options)
            alphas, chosen = alphas[: search.best_idx + 1], alphas[search.best_idx]
        state = ad.grpnet(matrix, family(y), lmda_path=alphas, tol=tol, irls_tol=tol, **options)
        return {"coef": state.betas, "intercept": state.intercepts, "chosen": chosen}

    return solve


def _cox(problem: Problem, time: np.ndarray) -> Any:
    start, strata = np.full(len(time), -1.0), None if problem.strata is None else problem.strata.astype(int)
    return ad.glm.cox(start, time, problem.events.astype(float), strata=strata, tie_method=problem.ties)


def _on_duplicated_columns(problem: Problem) -> Callable[[float], dict[str, Any]]:
    """SOS as a group lasso: tasks stacked, a copy of each column per set, and a free intercept per task."""
    (Xs, ys), members = problem.tasks(), problem.members.tocsr()
    tasks = len(Xs)
    intercepts = sparse.block_diag([np.ones((len(y), 1)) for y in ys], "csc")
    copies = sparse.block_diag(Xs, "csc")[:, members.indices]
    matrix = ad.matrix.sparse(sparse.hstack([intercepts, copies], "csc"))
    to_columns = sparse.identity(members.shape[1], format="csr")[members.indices]
    options = WHOLE_PATH | {
        "groups": np.r_[np.arange(tasks), tasks + members.indptr[:-1]],
        "penalty": np.r_[np.zeros(tasks), np.ones(members.shape[0])],
        "lmda_path": problem.alphas / tasks,  # its loss is the mean over all the tasks' rows
        "intercept": False,
    }

    def solve(tol: float) -> dict[str, Any]:
        betas = ad.grpnet(matrix, ad.glm.binomial(np.concatenate(ys)), tol=tol, irls_tol=tol, **options).betas
        return {"coef": betas[:, tasks:] @ to_columns, "intercept": betas[:, :tasks].toarray()}

    return solve
