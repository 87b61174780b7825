"""spgl1: spectral projected gradient, and root finding on the Pareto curve."""

from collections.abc import Callable
from typing import Any

import numpy as np
from spgl1 import spgl1

from ..problem import Problem


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    # Its step lengths and tolerances suit columns and a response of unit norm.
    root = np.sqrt(len(problem.y))
    X, y = problem.X / root, problem.y / root
    bound = {"tau": problem.bound} if problem.work == "constrained" else {"sigma": problem.bound**0.5 / root}
    return lambda tol: {"coef": spgl1(X, y, opt_tol=tol, bp_tol=tol, iter_lim=10**6, **bound)[0]}
