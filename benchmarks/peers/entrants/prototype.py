"""The two prototypes that soslasso's solvers grew from, loaded from `$SOSLASSO_DATA/prototypes`."""

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..data import shared_file
from ..environments import WORKSPACE
from ..problem import Problem

# Leave the prototypes' folder as it is.
sys.dont_write_bytecode = True
os.environ["NUMBA_CACHE_DIR"] = str(WORKSPACE / "numba")
sys.path.append(str(shared_file("prototypes")))
lasso_path = importlib.import_module("lasso_active_set").lasso_path
sos_path = importlib.import_module("sos_newton").sos_path


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    if problem.penalty != "sos":
        return lambda tol: {"coef": lasso_path(problem.X, problem.y, problem.alphas)[0]}
    (Xs, ys), members = problem.tasks(), problem.members.tocsr()

    def solve(tol: float) -> dict[str, Any]:
        coef, intercept, *_ = zip(*sos_path(Xs, ys, members, problem.alphas, problem.l1_ratio, tol), strict=True)
        return {"coef": np.array(coef), "intercept": intercept}

    return solve
